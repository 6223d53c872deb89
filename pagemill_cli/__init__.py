"""The command line: parse, start a flow, print."""

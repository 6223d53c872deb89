"""The kinds of job. Each says how to split a document, do a unit and assemble the result."""

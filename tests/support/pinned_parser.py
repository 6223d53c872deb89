"""Gives launch lines to an engine's own parser. It runs in that engine's Python, not in ours.

Usage: python pinned_parser.py ENGINE LINES.json VERDICTS.json
"""

import argparse
import contextlib
import io
import json
import pkgutil
import sys
from pathlib import Path


def vllm_parser():
    from vllm import envs
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser, serve = FlexibleArgumentParser(), ServeSubcommand()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))

    def parse(argv, variables):
        args = parser.parse_args(argv)
        serve.validate(args)
        args.model = "."  # Or it would look for the weights.
        AsyncEngineArgs.from_cli_args(args)
        for processor in args.logits_processors or ():
            pkgutil.resolve_name(processor)
        refuse_unknown(variables, "VLLM_", envs.environment_variables)

    return parse, {}


def sglang_parser():
    from sglang.srt.environ import envs
    from sglang.srt.sampling.custom_logit_processor import DeepseekOCRNoRepeatNGramLogitProcessor
    from sglang.srt.server_args import prepare_server_args

    def parse(argv, variables):
        assert argv[0] == "serve"
        prepare_server_args(argv[1:])
        # It reads that one straight from the environment.
        refuse_unknown(variables, "SGLANG_", [*dir(envs), "SGLANG_HOST_IP"])

    return parse, {"ngram_processor": DeepseekOCRNoRepeatNGramLogitProcessor.to_str()}


def refuse_unknown(variables, prefix, known):
    if unknown := [name for name in variables if name.startswith(prefix) and name not in known]:
        raise argparse.ArgumentError(None, f"unknown variables: {unknown}")


def main(engine, lines, verdicts):
    parse, facts = {"vllm": vllm_parser, "sglang": sglang_parser}[engine]()
    refused = {}
    for name, (argv, variables) in json.loads(Path(lines).read_text()).items():
        with contextlib.redirect_stderr(io.StringIO()) as said:
            try:
                parse(argv, variables)
            except (Exception, SystemExit) as error:
                refused[name] = f"{error!r} {said.getvalue()[-300:]}"
    Path(verdicts).write_text(json.dumps({"refused": refused, **facts}))


if __name__ == "__main__":
    main(*sys.argv[1:])

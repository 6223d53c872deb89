"""`correct` as a datatrove pipeline, run in datatrove's environment.

It has its default concurrency. Only with a folder for checkpoints can it resume, as pagemill does.
"""

import sys

from datatrove.executor.local import LocalPipelineExecutor
from datatrove.pipeline.inference.run_inference import InferenceConfig, InferenceRunner
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(source, out, url, model, instruction, checkpoints=None):
    async def correct(document, generate):
        messages = [
            {"role": "system", "content": instruction},
            {"role": "user", "content": document.text},
        ]
        return (await generate({"messages": messages, "max_tokens": 1000})).text

    config = InferenceConfig(server_type="endpoint", model_name_or_path=model, endpoint_url=url)
    name = "${rank}_${chunk_index}.jsonl" if checkpoints else None
    writer = JsonlWriter(out, output_filename=name, compression=None)
    runner = InferenceRunner(correct, config, writer, checkpoints_local_dir=checkpoints)
    LocalPipelineExecutor([JsonlReader(source), runner], logging_dir=f"{out}/logs").run()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`correct` as a datatrove pipeline, run in datatrove's environment.

It has its default concurrency, and no checkpoints, which would slow it.
"""

import sys

from datatrove.executor.local import LocalPipelineExecutor
from datatrove.pipeline.inference.run_inference import InferenceConfig, InferenceRunner
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(source, out, url, model, instruction):
    async def correct(document, generate):
        messages = [
            {"role": "system", "content": instruction},
            {"role": "user", "content": document.text},
        ]
        return (await generate({"messages": messages, "max_tokens": 1000})).text

    config = InferenceConfig(server_type="endpoint", model_name_or_path=model, endpoint_url=url)
    runner = InferenceRunner(correct, config, JsonlWriter(out, compression=None))
    LocalPipelineExecutor([JsonlReader(source), runner], logging_dir=f"{out}/logs").run()


if __name__ == "__main__":
    main(*sys.argv[1:])

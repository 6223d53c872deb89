#!/bin/bash
# Runs an engine from an Apptainer image, for --engine-path. Install it under the engine's own name,
# beside an image of that name:
#
#   install engine.sh /shared/engines/vllm
#   apptainer pull /shared/engines/vllm.sif docker://vllm/vllm-openai:v0.33.0
#   pagemill ocr SOURCE DEST --engine vllm --engine-path /shared/engines/vllm

set -euo pipefail

engine=${0##*/}
image=$0.sif

# pagemill takes "cannot run" for a wrong setting, and does not start the engine again.
if [[ ! -e $image ]]; then
  echo "cannot run $engine: there is no $image; put the image beside this wrapper" >&2
  exit 2
fi
if ! runtime=$(command -v apptainer || command -v singularity); then
  echo "cannot run $engine: apptainer is not on PATH; install it, or load its module" >&2
  exit 2
fi

options=()
if nvidia-smi -L &>/dev/null; then
  options+=(--nv)
elif [[ -e /dev/kfd || -n ${HIP_VISIBLE_DEVICES:-} ]]; then
  options+=(--rocm)
fi

# The weights, caches and configuration files that the engine is told of must be there inside too.
if [[ -n ${HF_HOME:-} ]]; then
  mkdir -p "$HF_HOME"
fi
previous=
for word in "$@" "${HF_HOME:-}"; do
  path=${word#--*=}
  if [[ $previous == --download-dir ]]; then
    mkdir -p "$path"
  fi
  if [[ $path == /?* && -e $path ]]; then
    quoted=${path//\"/\"\"}
    options+=(--mount "type=bind,\"src=$quoted\",\"dst=$quoted\"")
  fi
  previous=$word
done

# The environment goes in as it is, since it holds the engine's key. The host's Python must not.
unset PYTHONHOME PYTHONPATH VIRTUAL_ENV
export PYTHONNOUSERSITE=1
exec "$runtime" exec "${options[@]}" "$image" "$engine" "$@"

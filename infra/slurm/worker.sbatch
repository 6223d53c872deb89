#!/bin/bash
# An array of pagemill workers on one job. Plan the job first, with --plan-only. Then:
#
#   sbatch --account=ACCOUNT --partition=PARTITION worker.sbatch DEST [OPTIONS OF pagemill worker]
#
# The array below is up to 12 allocations, 4 at a time. Each worker ends before its allocation does,
# the next one takes over, and those that are not needed are cancelled.

#SBATCH --job-name=pagemill
#SBATCH --array=1-12%4
#SBATCH --time=04:00:00
#SBATCH --nodes=1
#SBATCH --ntasks=1
# Each GPU gets a copy of the model. For OCR, ask for at least 8 cores with each.
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=pagemill-%A_%a.log

set -euo pipefail

if (($# == 0)); then
  echo "usage: sbatch worker.sbatch DEST [OPTIONS OF pagemill worker]" >&2
  exit 2
fi

# `pagemill up --listen HOST` leaves the ledger's address and password here.
home=${PAGEMILL_HOME:-${XDG_DATA_HOME:-$HOME/.local/share}/pagemill}
if [[ -z ${PAGEMILL_DATABASE_URL:-} && -f $home/services/worker.env ]]; then
  # shellcheck source=/dev/null
  source "$home/services/worker.env"
fi

# pagemill takes its budget from this variable, which older Slurms do not set. Ask for this task
# by name: one task's SLURM_JOB_ID also stands for the whole array.
task=$SLURM_JOB_ID
if [[ -n ${SLURM_ARRAY_JOB_ID:-} ]]; then
  task=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
fi
if end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$task" --format=%e); then
  export SLURM_JOB_END_TIME=$end
fi

pagemill worker "$@" &
worker=$!
# Slurm kills whatever is left once this shell ends, so it must outlast the worker's drain.
trap 'kill -TERM "$worker" 2>/dev/null || true' TERM
while kill -0 "$worker" 2>/dev/null; do
  wait "$worker" || true
done
status=0
wait "$worker" || status=$?

case $status in
  0 | 3)
    echo "No work is left, so the tasks that still wait are cancelled."
    scancel --state=PENDING "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}" || true
    ;;
  4) echo "Work is left. The array's next task takes it up; after the last, submit again." ;;
esac
exit "$status"

#!/bin/sh
# Prints the path of a Python that is 3.12 or newer. With conda, one goes into .tools/python.
set -eu
has() { command -v "$1" >/dev/null 2>&1; }

pyenv_root=$(pyenv root 2>/dev/null || echo "$HOME/.pyenv")
own=$PWD/.tools/python
for python in python3.12 "$pyenv_root"/versions/3.12*/bin/python python3.13 python3 "$own/bin/python"; do
  if "$python" -c 'import sys; assert sys.version_info >= (3, 12); print(sys.executable)' 2>/dev/null
  then exit 0; fi
done

for conda in micromamba mamba conda; do
  if has "$conda" &&
    "$conda" create --yes --quiet --prefix "$own" --override-channels \
      --channel conda-forge python=3.12 >&2; then
    echo "$own/bin/python"
    exit 0
  fi
done

echo "Mistral Vibe needs Python 3.12 or newer. Put python3.12 on PATH, and run make again." >&2
exit 1

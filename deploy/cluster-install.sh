#!/usr/bin/env bash
# Installs kpray into ~/kpray/venv on one node. The cluster files run it after they install uv.
#   cluster-install.sh head PYTHON_VERSION   resolves the dependencies, and records every version in versions/
#   cluster-install.sh worker                installs the versions in versions/, which Ray copies from the head
set -euo pipefail
cd "$(dirname "$0")"
export PATH=$PWD/uv/bin:$PATH UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-true}

# Replaces an environment whose Python is not version $1, given as 3.14 or 3.14.8.
create_venv() {
    [[ $(venv/bin/python --version 2>/dev/null). == "Python $1."* ]] || uv venv --clear --seed --python "$1" venv
}

if [[ $1 == head ]]; then
    create_venv "$2"
    uv pip install --quiet --python venv --editable '.[cluster]'
    mkdir -p versions
    uv pip freeze --quiet --python venv --exclude-editable >versions/requirements.txt
    # Ray rejects a worker whose Python differs from the head's even in its patch number.
    venv/bin/python -c 'import platform; print(platform.python_version())' >versions/python
else
    create_venv "$(<versions/python)"
    uv pip install --quiet --python venv --requirements versions/requirements.txt --editable '.[cluster]'
fi
grep -qs kpray/venv ~/.bashrc || echo 'export PATH=~/kpray/venv/bin:$PATH' >>~/.bashrc

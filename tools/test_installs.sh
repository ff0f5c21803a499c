#!/usr/bin/env bash
# Install the last commit as a wheel and by its git URL, each into a fresh environment outside the checkout and with the
# newest dependencies. Each must hold only `tensorferry`, and convert and check the samples.
set -euo pipefail
python=${1:-python3}
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$checkout" clone
"$python" -m venv builder
builder/bin/pip --quiet wheel --no-deps --wheel-dir wheels ./clone

for source in wheels/*.whl "git+file://$checkout"; do
    rm -rf env
    "$python" -m venv env
    env/bin/pip --quiet install "$source"
    env/bin/python - <<'PYTHON'
from importlib.metadata import files

paths = [path for path in files("tensorferry") if path.parts[0] != ".." and not path.parts[0].endswith(".dist-info")]
assert {path.parts[0] for path in paths} == {"tensorferry"}, paths
assert "tensorferry/py.typed" in map(str, paths)
PYTHON
    env/bin/tensorferry batch clone/models -o zoo --to tosa,onnx,graphdef
    rm -rf zoo
    echo "passed: $source"
done

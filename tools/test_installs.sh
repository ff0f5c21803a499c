#!/usr/bin/env bash
# Install the last commit in the ways that docs/installing.md describes, each into a fresh environment outside the
# checkout, and use it there. Usage: test_installs.sh [PYTHON...], oldest first. By default it takes all that uv finds.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

pythons=("$@")
if [ $# = 0 ]; then
    # pyenv puts only the chosen version on PATH.
    candidates=$PATH$(printf ':%s' "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin)
    for minor in $(seq 11 20); do
        if found=$(PATH=$candidates uv python find --system --no-project "3.$minor" 2>/dev/null); then
            pythons+=("$found")
        fi
    done
fi
oldest=${pythons[0]} newest=${pythons[${#pythons[@]} - 1]}

git clone --quiet "$checkout" clone
ln -s clone/models models
uv --quiet build --wheel --python "$oldest" --out-dir wheels clone
wheel=$(echo wheels/*.whl)

fresh() { rm -rf env && uv --quiet venv --python "$@" env; }
add() { uv --quiet pip install --python env/bin/python "$@"; }
tensorferry() { env/bin/tensorferry "$@" > said 2>&1 || { code=$?; cat said; return $code; }; }
passed() { echo "passed: $1, on $(env/bin/python -V), $(du -sm --apparent-size env | cut -f1) MB"; }

# The packages that the manual names in the line with this comment.
documented() { sed -n "s/^pip install \(.*\) # $1\$/\1/p" clone/docs/installing.md; }

use_everything() {
    rm -rf zoo ./*.keras ./*.h5
    tensorferry convert models/digits -o digits.onnx  # the README's first command
    env/bin/python - 2> said <<'PYTHON' || { cat said; return 1; }
from importlib.metadata import files

import keras
import tf_keras

paths = [path for path in files("tensorferry") if path.parts[0] != ".." and not path.parts[0].endswith(".dist-info")]
packages = {"tensorferry", "tensorferry_importers", "tensorferry_exporters"}
assert {path.parts[0] for path in paths} == packages, paths
assert {f"{package}/py.typed" for package in packages} <= set(map(str, paths))
for library, name in (keras, "new.keras"), (tf_keras, "old.h5"):
    library.Sequential([library.Input((4,)), library.layers.Dense(3, "relu")]).save(name)
PYTHON
    tensorferry batch models new.keras old.h5 -o zoo --to tosa,onnx,tflite,graphdef
}

fresh "$newest" --seed
env/bin/pip --quiet install --no-compile ./clone
use_everything
passed "pip install ."

for python in "${pythons[@]}"; do
    fresh "$python"
    add "$wheel"
    tensorferry convert models/digits -o digits.onnx
    passed "the wheel"
done

fresh "$oldest"
add "git+file://$checkout"
use_everything
passed "the git URL"

fresh "$oldest"
add --resolution lowest-direct --requirements clone/pyproject.toml --extra iree --extra cluster "$wheel"
use_everything
tensorferry convert models/digits_int8.tflite -o digits.mlir --runtime iree
tensorferry quantize models/digits --data models/digits_samples.npz -o digits.tflite
passed "the lowest declared versions"

fresh "$newest"
add --no-deps "$wheel"
add $(documented converting)
tensorferry batch models -o light --to tosa,onnx,tflite,graphdef --no-verify
if tensorferry convert models/digits_int8.tflite -o digits.mlir > /dev/null; then code=0; else code=$?; fi
[ $code = 4 ] && grep -q "pip install ai-edge-litert" said || { cat said; exit 1; }
passed "converting alone"

add $(documented "checking .tflite files")
tensorferry convert models/digits_int8.tflite -o digits.mlir
tensorferry convert models/digits_float.tflite -o digits.tflite
passed "checking .tflite files"

add $(documented "checking ONNX files")
tensorferry convert models/digits_int8.tflite -o digits.onnx
passed "checking ONNX files too"

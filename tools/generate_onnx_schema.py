"""Write ONNX's message definitions into converter/tensorferry/schemas, so that converting need not import it.

python tools/generate_onnx_schema.py
"""

from pathlib import Path

import onnx

if __name__ == "__main__":
    path = Path(__file__).parent.parent / "converter" / "tensorferry" / "schemas" / "onnx.binpb"
    path.write_bytes(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)

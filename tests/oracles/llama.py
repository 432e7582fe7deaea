"""llama.cpp's converter and library, from the folder that PEER_DIR names."""

import os
import sys
from pathlib import Path

PEER = Path(os.environ.get("PEER_DIR", Path.home() / ".cache/formwork-peer"))
BINDINGS = next(path for path in PEER.glob("llama_cpp_python-*") if path.is_dir())
SOURCE = BINDINGS / "vendor/llama.cpp"
os.environ["LLAMA_CPP_LIB_PATH"] = str(PEER / "build/bin")
sys.path += [str(BINDINGS), str(SOURCE), str(SOURCE / "gguf-py")]

import conversion  # noqa: E402
import gguf  # noqa: E402
from llama_cpp import _internals as internals  # noqa: E402
from llama_cpp import llama_cpp as library  # noqa: E402

__all__ = ["PEER", "SOURCE", "conversion", "gguf", "internals", "library", "load"]
library.llama_backend_init()


def load(path, vocabulary_only=False):
    parameters = library.llama_model_default_params()
    parameters.vocab_only = vocabulary_only
    return internals.LlamaModel(path_model=str(path), params=parameters, verbose=False)

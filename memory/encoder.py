"""Runs a multilingual sentence model from Hugging Face with onnxruntime, in 8 bits.

The graph is built from the published weights, so any mirror of the model will do, and the
word table (four fifths of the model) is read from disk as needed.
"""

# mypy: disable-error-code="import-not-found, no-untyped-call"

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LAYERS, HEADS, WIDTH, MAX_TOKENS = 12, 12, 384, 128

Floats = NDArray[np.float32]


class Encoder:
    def __init__(self, download: bool) -> None:
        def fetch(name: str) -> str:
            return str(hf_hub_download(MODEL, name, local_files_only=not download))

        self._weights = safe_open(fetch("model.safetensors"), "numpy")
        self._tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
        self._tokenizer.no_padding()
        tensor = self._weights.get_tensor
        self._words = self._weights.get_slice("embeddings.word_embeddings.weight")
        self._places = tensor("embeddings.position_embeddings.weight")
        self._places += tensor("embeddings.token_type_embeddings.weight")[0]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the bot has other things to do
        self._session = onnxruntime.InferenceSession(_graph(tensor), options)

    def __call__(self, text: str) -> Floats:
        """One vector for each token."""
        ids = self._tokenizer.encode(text[: 10 * MAX_TOKENS]).ids[:MAX_TOKENS]
        words = np.concatenate([self._words[id : id + 1] for id in ids])
        tokens: Floats = self._session.run(None, {"x": (words + self._places[: len(ids)])[None]})[
            0
        ][0]
        return tokens


def _graph(tensor: Callable[[str], Floats]) -> bytes:
    """BERT's encoder for one text."""
    nodes: list[Any] = []
    constants: list[Any] = []

    def op(kind: str, *inputs: Any, domain: str = "com.microsoft", **options: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(onnx.numpy_helper.from_array(value, f"c{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        output = f"n{len(nodes)}"
        nodes.append(onnx.helper.make_node(kind, names, [output], domain=domain, **options))
        return output

    def dense(x: str, name: str) -> str:
        weight = tensor(f"{name}.weight").T
        scale = np.abs(weight).max(axis=0) / 63  # full range overflows on AVX2
        small = np.round(weight / scale).astype(np.int8)
        return op("DynamicQuantizeMatMul", x, small, scale, "", tensor(f"{name}.bias"))

    def norm(x: str, name: str) -> str:
        scale, bias = tensor(f"{name}.LayerNorm.weight"), tensor(f"{name}.LayerNorm.bias")
        return op("LayerNormalization", x, scale, bias, domain="", epsilon=1e-12)

    def add(x: str, update: str, name: str) -> str:
        return norm(op("Add", x, dense(update, f"{name}.dense"), domain=""), name)

    x = norm("x", "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        parts = [dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        x = add(x, op("MultiHeadAttention", *parts, num_heads=HEADS), f"{layer}.attention.output")
        x = add(x, op("Gelu", dense(x, f"{layer}.intermediate.dense")), f"{layer}.output")
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, "tokens", WIDTH])]
        for name in ("x", x)
    ]
    graph = onnx.helper.make_graph(nodes, "encoder", ends[0], ends[1], constants)
    sets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    return bytes(
        onnx.helper.make_model(graph, opset_imports=sets, ir_version=8).SerializeToString()
    )

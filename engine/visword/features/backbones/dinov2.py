"""DINOv2-small as a backbone that runs without PyTorch."""

from pathlib import Path

from visword.errors import InputError
from visword.features.backbones.preprocessing import preprocess_imagenet
from visword.features.backbones.weights import WEIGHTS_FILENAME, HubWeights, compute_file_digest, download_weights
from visword.numerics.arrays import FloatArray, PixelArray
from visword.runtime.config import RuntimeConfig
from visword.runtime.files import create_once, open_atomic
from visword.runtime.onnx_sessions import check_device, load_session

WEIGHTS = HubWeights(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    megabytes=88,
)
PATCH_SIDE = 14
HIDDEN_SIZE = 384
DEFAULT_GRID = 12
MAX_GRID = 37  # the grid of the position embeddings
OUTPUT_LAYERS = (6, 8, 10)


class Dinov2Backbone:
    """DINOv2-small on `grid` × `grid` patches. Its ONNX graph is built on first use, and kept in `config.cache`."""

    def __init__(self, config: RuntimeConfig, *, grid: int = DEFAULT_GRID) -> None:
        if not isinstance(grid, int) or not 2 <= grid <= MAX_GRID:
            raise InputError(f"the deep extractor's grid must be an integer in [2, {MAX_GRID}], got {grid}")
        check_device(config.device)
        self.grid = grid
        self._config = config
        self._local_weights = _find_local_weights(config.model)
        self.digest = compute_file_digest(self._local_weights) if self._local_weights else WEIGHTS.sha256
        self._precision = config.precision if config.device == "cpu" else "fp32"
        self._graph_path = config.cache / "models" / f"dinov2-{self.digest[:16]}-{grid}-{self._precision}-v1.onnx"
        create_once(self._graph_path, self._write_graph, self._graph_path.with_name("build.lock"))

    def embed_image(self, pixels: PixelArray) -> list[FloatArray]:
        """Return the outputs of `run_network` for RGB `pixels` (height, width, 3)."""
        return self.run_network(preprocess_imagenet(pixels, self.grid * PATCH_SIDE))

    def run_network(self, tensor: FloatArray) -> list[FloatArray]:
        """Run the network on the standardized `tensor` (14 × grid, 14 × grid, 3).

        Returns:
            The tokens (1 + grid², 384) after each of `OUTPUT_LAYERS`, class token first; then the final class token
            (1, 384).
        """
        grid = self.grid
        patches = tensor.reshape(grid, PATCH_SIDE, grid, PATCH_SIDE, 3).swapaxes(1, 2).reshape(1, grid * grid, -1)
        session = load_session(self._graph_path, self._config.device, self._config.inference_threads)
        return [output[0] for output in session.run(None, {"patches": patches})]

    def _write_graph(self) -> None:
        from visword.features.backbones.vit_graph import build_graph

        weights_path = self._local_weights or download_weights(WEIGHTS, self._graph_path.parent)
        graph = build_graph(
            weights_path, HIDDEN_SIZE, grid=self.grid, output_layers=OUTPUT_LAYERS, quantize=self._precision == "int8"
        )
        with open_atomic(self._graph_path) as file:
            file.write(graph)


def _find_local_weights(model: str | None) -> Path | None:
    if not model:
        return None
    return Path(model) if model.endswith(".safetensors") else Path(model, WEIGHTS_FILENAME)

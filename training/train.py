"""Train the network of `visword.overlays` on generated samples. docs/overlays.md has the commands."""

import argparse
import functools
import multiprocessing
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from samples import SIDE, generate_sample

WIDTH = 16
BATCH_SIZE = 32
CROP_SIDE = 96
PEAK_LEARNING_RATE = 4e-3
WARMUP_FRACTION = 0.03
POSITIVE_WEIGHT = 1.5


def build_block(input_width, width, stride=1, kernel=3):
    return nn.Sequential(nn.Conv2d(input_width, width, kernel, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU())


class OverlayNetwork(nn.Module):
    """A U-Net from RGB (n, 3, height, width), from 0 to 255, to logits of lines, strokes and marks at half the size."""

    def __init__(self, width):
        super().__init__()
        self.stem = build_block(3, width, 2, 4)
        self.quarter = nn.Sequential(build_block(width, width, 2), build_block(width, width))
        self.eighth = nn.Sequential(build_block(width, 2 * width, 2), build_block(2 * width, 2 * width))
        self.sixteenth = nn.Sequential(build_block(2 * width, 2 * width, 2), build_block(2 * width, 2 * width))
        self.eighth_output = build_block(2 * width, width)
        self.quarter_output = build_block(width, width)
        self.head = nn.Sequential(nn.Conv2d(width, width, 1), nn.ReLU(), nn.Conv2d(width, 3, 1))

    def forward(self, pixels):
        def upsample(features):
            return functional.interpolate(features, scale_factor=2.0)

        half = self.stem(pixels)
        quarter = self.quarter(half)
        eighth = self.eighth(quarter)
        eighth = self.eighth_output(eighth + upsample(self.sixteenth(eighth)))
        return self.head(half + upsample(self.quarter_output(quarter + upsample(eighth))))


@functools.cache
def load_resources(photograph_directory, font_directory):
    photographs = [Image.open(path).convert("RGB") for path in sorted(photograph_directory.iterdir())]
    return photographs, sorted(map(str, font_directory.rglob("*.[ot]t[fc]")))


def generate_example(directories, seed):
    """Return a sample's pixels, and its masks at the network's resolution."""
    pixels, masks = generate_sample(np.random.default_rng(seed), *load_resources(*directories))
    return pixels, masks.reshape(SIDE // 2, 2, SIDE // 2, 2, -1).any(axis=(1, 3))


def crop_examples(rng, examples):
    """Return random crops of `examples`, some mirrored, and some with their colors permuted."""
    inputs, targets = [], []
    max_offset = (SIDE - CROP_SIDE) // 2
    for pixels, masks in examples:
        y, x = rng.integers(-8, max_offset + 9, size=2).clip(0, max_offset)  # favors the edges, where text often is
        step, channels = -1 if rng.random() < 0.15 else 1, rng.permutation(3) if rng.random() < 0.15 else [0, 1, 2]
        inputs.append(pixels[2 * y :, 2 * x :][:CROP_SIDE, :CROP_SIDE][:, ::step, channels])
        targets.append(masks[y:, x:][: CROP_SIDE // 2, : CROP_SIDE // 2][:, ::step])
    return (torch.from_numpy(np.array(arrays, np.float32)).permute(0, 3, 1, 2) for arrays in (inputs, targets))


def train_network(network, examples, step_count):
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    rng, losses, start = np.random.default_rng(0), [], time.monotonic()
    false_positives = np.full(len(examples), 0.01)  # an example is drawn more often while it has many
    for step in range(step_count):
        progress = (step + 1) / step_count
        optimizer.param_groups[0]["lr"] = PEAK_LEARNING_RATE * min(progress / WARMUP_FRACTION, 1 - progress)
        weights = false_positives.clip(0.004, 0.05)
        indices = rng.choice(len(examples), BATCH_SIZE, p=weights / weights.sum())
        inputs, targets = crop_examples(rng, [examples[index] for index in indices])
        logits = network(inputs)
        loss = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=torch.tensor(POSITIVE_WEIGHT))
        is_clean = 1 - functional.max_pool2d(targets[:, :1], 5, 1, 2)
        errors = (logits[:, :1].detach().sigmoid() * is_clean).mean((1, 2, 3)).numpy()
        false_positives[indices] = (false_positives[indices] + errors) / 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step:,}, {time.monotonic() - start:.0f} s: loss {np.mean(losses[-500:]):.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a directory of images without text")
    parser.add_argument("fonts", type=Path, help="a directory of TrueType and OpenType fonts")
    parser.add_argument("output", type=Path, help="the ONNX file; the weights are also saved beside it")
    parser.add_argument("--samples", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=18_000)
    parser.add_argument("--initial", type=Path, help="saved weights to start from")
    arguments = parser.parse_args()
    with multiprocessing.Pool() as pool:
        generate = functools.partial(generate_example, (arguments.photographs, arguments.fonts))
        examples = pool.map(generate, range(arguments.samples), chunksize=100)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = OverlayNetwork(WIDTH).to(memory_format=torch.channels_last)
    if arguments.initial:
        network.load_state_dict(torch.load(arguments.initial))
    train_network(network, examples, arguments.steps)
    torch.save(network.state_dict(), arguments.output.with_suffix(".pt"))
    options = {"input_names": ["pixels"], "dynamic_axes": {"pixels": {2: "height", 3: "width"}}, "opset_version": 17}
    torch.onnx.export(network.eval(), (torch.zeros(1, 3, 64, 64),), arguments.output, dynamo=False, **options)

"""Trains seeded small models under the operator recorder, for `benchmarks.operators`. Needs only torch.

python -I torch_models.py RECORDER MODELS WORLD... > records, where a world is `clean`, `faulty`, `noisy` or
`noisy+faulty`. The first has no fault: it tells how many operators a model has.
"""

import json
import random
import runpy
import sys

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

LEAST_FAULT = 1e-4  # relative; a fault that changes a result by less moves on to the next operator
SUMMING = ("mm", "addmm", "bmm", "convolution", "sum", "mean", "embedding_dense_backward")
FAULTS = {
    "scaled": lambda flat, draw: flat * (1 + 10 ** draw.uniform(-3.7, -1)),
    "tf32": lambda flat, draw: (flat.view(torch.int32) & -(1 << 13)).view(torch.float32),
    "one element": lambda flat, draw: flat.index_fill(0, torch.tensor(draw.randrange(len(flat))), 0.5),
    "unwritten end": lambda flat, draw: flat * (torch.arange(len(flat)) < len(flat) * 7 // 8),
    "shifted": lambda flat, draw: flat.roll(1),
    "nan": lambda flat, draw: flat.index_fill(0, torch.tensor(draw.randrange(len(flat))), float("nan")),
}


class First(nn.Module):
    def forward(self, results):
        return results[0]


def model_and_batch(draw):
    width, size = draw.choice([8, 16, 32]), draw.choice([2, 4, 8])
    active = draw.choice([nn.ReLU, nn.GELU, nn.Tanh, nn.SiLU, nn.LeakyReLU])
    kind, depth = draw.choice(["dense", "convolution", "transformer", "recurrent"]), range(draw.randint(1, 3))
    if kind == "dense":
        layers = [each for _ in depth for each in (nn.Linear(width, width), nn.LayerNorm(width), active())]
        batch = torch.rand(size, width)
    elif kind == "convolution":
        layers = [nn.Conv2d(3, width, 3), draw.choice([nn.MaxPool2d, nn.AvgPool2d])(2)]
        for _ in depth:
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), active()]
        batch = torch.rand(size, 3, 10, 10)
    elif kind == "transformer":
        layers = [nn.Embedding(50, width)]
        layers += [nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True) for _ in depth]
        batch = torch.randint(50, (size, 6))
    else:
        layers = [draw.choice([nn.GRU, nn.LSTM])(width, width, batch_first=True), First()]
        batch = torch.rand(size, 3, width)
    features = {"dense": 1, "convolution": 16, "transformer": 6, "recurrent": 3}[kind] * width
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, 5)), batch, torch.randint(5, (size,))


def train(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    model, batch, labels = model_and_batch(draw)
    optimiser = draw.choice([torch.optim.SGD, torch.optim.Adam])(model.parameters(), lr=0.01)
    yield  # faults come after the weights are drawn
    for _ in range(2):
        optimiser.zero_grad(set_to_none=True)
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimiser.step()


class Journal(list):
    write = list.append


class World(TorchDispatchMode):
    """Hands the recorder operators that may add noise, or one fault."""

    def __init__(self, recorder, seed, is_noisy):
        super().__init__()
        self.journal, self.draw, self.is_noisy = Journal(), random.Random(f"fault {seed}"), is_noisy
        self.recorder = recorder(torch, self.journal)
        self.due = self.planted = None
        self.noise = torch.Generator().manual_seed(random.SystemRandom().getrandbits(60))

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        def operator(*args, **kwargs):
            return self.spoil(func, func(*args, **kwargs))

        operator._schema, operator.tags = func._schema, func.tags
        return self.recorder.call(operator, args, kwargs or {})

    def spoil(self, func, result):
        name, returns = func._schema.name.partition("::")[2], func._schema.returns
        first = result[0] if isinstance(result, (tuple, list)) and result else result
        is_view = any(each.alias_info and not each.alias_info.is_write for each in returns)
        if is_view or "empty" in name or "view" in name or getattr(first, "dtype", None) != torch.float32:
            return result
        values = first.detach()
        if self.is_noisy and name in SUMMING:  # as atomic additions do on a GPU
            values.data *= 1 + 2e-7 * torch.randn(values.shape, generator=self.noise)
        if self.due is not None and len(self.journal) >= self.due and not self.planted:
            kind, flat = self.draw.choice(sorted(FAULTS)), values.flatten()
            wrong = FAULTS[kind](flat, self.draw)
            if not (wrong - flat).norm() <= LEAST_FAULT * flat.norm():
                values.data.copy_(wrong.view(values.shape))
                self.planted = {"kind": kind, "index": len(self.journal) + 1, "name": f"aten.{name}"}
        return result


def record(recorder, seed, world, length=None):
    with World(recorder, seed, "noisy" in world) as mode:
        steps = train(seed)
        next(steps)
        if length:
            mode.due = mode.draw.randrange(len(mode.journal), length - 10)
        try:
            next(steps, None)
        except Exception:
            if not mode.planted:  # a fault may end a run, as in a count of steps
                raise
    return {"seed": seed, "world": world, "planted": mode.planted, "records": mode.journal}


def main(path, models, *worlds):
    recorder = runpy.run_path(path)["Recorder"]
    for seed in range(int(models)):
        length = 0
        for world in worlds:
            run = record(recorder, seed, world, length * ("faulty" in world))
            length = len(run["records"])
            print(json.dumps(run))


if __name__ == "__main__":
    main(*sys.argv[1:])

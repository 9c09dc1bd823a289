"""A short training run that keeps the GPU's queue full, so that an error surfaces far from its cause."""

import sys

import torch
from torch import nn

EPOCHS, STEPS = 3, 200

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)


class Classifier(nn.Module):
    """Convolutions and a recurrent layer, so that many of cuDNN's kernels take part."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(16, 64, 5, padding=2), nn.BatchNorm1d(64), nn.ReLU(), nn.MaxPool1d(2)
        )
        self.recurrent = nn.LSTM(64, 128, num_layers=2, dropout=0.2, batch_first=True)
        self.head = nn.Linear(128, 10)

    def forward(self, signals):
        states, _ = self.recurrent(self.features(signals).transpose(1, 2))
        return self.head(states[:, -1])


model = Classifier().cuda()
optimizer = torch.optim.Adam(model.parameters())
batches = [(torch.randn(64, 16, 64).pin_memory(), torch.randint(10, (64,)).pin_memory()) for _ in range(8)]

for epoch in range(EPOCHS):
    for step in range(STEPS):
        signals, labels = (tensor.cuda(non_blocking=True) for tensor in batches[step % len(batches)])
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(signals), labels)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)
torch.cuda.synchronize()

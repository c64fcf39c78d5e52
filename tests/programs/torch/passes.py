"""A model that generates. With `train`, it is trained afterwards."""

import sys

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(8, 4), torch.nn.Linear(4, 8)

    def forward(self, tokens):
        return self.head(self.embed(tokens).tanh())

    def continue_text(self, tokens):
        for _ in range(3):
            tokens = torch.cat([tokens, self(tokens)[-1:].argmax(1)])

    def generate(self, tokens):
        self.continue_text(tokens)


torch.manual_seed(0)
model = Model()
with torch.no_grad():
    (model.continue_text if "unnumbered" in sys.argv else model.generate)(torch.tensor([1, 2]))
if "train" in sys.argv:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        model(torch.tensor([1])).sum().backward()
        optimizer.step()
    model.generate(torch.tensor([1, 2]))

"""FairSwiRL's `paper` preset and MFD as anyone would write them: `torch.nn`, stock Adam, one model.

They are the baselines of `speed.py`, and share only the encoder and the settings with the project.
"""

from itertools import pairwise

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import nn
from torch.nn import functional as F

from fair_ssl_pipeline import TableEncoder
from fair_ssl_pipeline.methods.fairswirl import PRESETS


def blocks(*widths):
    """Hidden blocks of dropout, linear, batch norm and ReLU, then dropout and a linear output."""
    layers = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Dropout(0.2), nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(*widths[-2:]))


class PlainFairSwiRL:
    """Two classes and two groups, coded 0 and 1. The group is an input, as in the paper."""

    def __init__(self, epochs, seed):
        self.epochs, self.seed = epochs, seed

    def inputs(self, X, s):
        groups = F.one_hot(torch.tensor(np.asarray(s, dtype=int)), 2).float()
        return torch.cat([torch.from_numpy(self.table.transform(X)), groups], 1), groups

    def fit(self, X, y, s):
        torch.manual_seed(self.seed)
        p, self.table = PRESETS["paper"], TableEncoder("minmax").fit(X)
        x, s = self.inputs(X, s)
        y = torch.tensor(y.fillna(-1).to_numpy(int))
        self.encoder = nn.Sequential(blocks(x.shape[1], *p.encoder, p.z), nn.BatchNorm1d(p.z))
        decoder = blocks(p.z + 2, *reversed(p.encoder), x.shape[1])
        decoder.append(nn.BatchNorm1d(x.shape[1]))
        drop, decoder = decoder[0], decoder[1:]  # The group never drops out.
        classifier, adversary = blocks(p.z, *p.classifier, 2), blocks(p.z, *p.adversary, 2)
        parts = nn.ModuleList([self.encoder, decoder, classifier, adversary])
        adam = torch.optim.Adam(parts.parameters(), p.learning_rate)
        unlabeled, labeled = torch.where(y < 0)[0], torch.where(y >= 0)[0]
        for _ in range(self.epochs):
            for rows in (unlabeled, labeled):
                for batch in rows[torch.randperm(len(rows))].split(p.batch_size):
                    inputs, groups = x[batch], s[batch]
                    z = self.encoder(inputs)
                    rebuilt = decoder(torch.cat([drop(z), groups], 1)).sigmoid()
                    loss = p.w_rec * F.mse_loss(rebuilt, inputs)
                    loss += p.w_fair * F.cross_entropy(adversary(2 * z.detach() - z), groups)
                    if rows is labeled:
                        loss += p.w_cla * F.cross_entropy(classifier(z), y[batch])
                    adam.zero_grad()
                    loss.backward()
                    adam.step()
        self.head = RandomForestClassifier(random_state=self.seed)
        self.head.fit(self.embed(x[labeled]), y[labeled])
        return self

    def embed(self, x):
        with torch.no_grad():
            return self.encoder.eval()(x).numpy()

    def predict(self, X, s):
        return self.head.predict(self.embed(self.inputs(X, s)[0]))


class PlainMFD:
    """The project's default MFD: a teacher, then a student on plain rows and balanced cells."""

    def __init__(self, steps, strength, seed):
        self.steps, self.strength, self.seed = steps, strength, seed

    def fit(self, X, y, s):
        torch.manual_seed(self.seed)
        self.table = TableEncoder().fit(X)
        x = torch.from_numpy(self.table.transform(X))
        y, s = torch.tensor(y.to_numpy(int)), torch.tensor(s.to_numpy(int))
        cells = [torch.where((y == c) & (s == g))[0] for c in (0, 1) for g in (0, 1)]

        def distillation(student):
            rows = torch.cat([cell[torch.randint(len(cell), (32,))] for cell in cells])
            with torch.no_grad():
                taught = teacher[:-1](x[rows])
            learned = student[:-1](x[rows])
            width = torch.cdist(taught, learned.detach()).square().mean()

            def kernel(a, b):
                return torch.exp(-torch.cdist(a, b).square() / (2 * width)).mean()

            total = 0
            for by_class, by_cell in zip(taught.chunk(2), learned.chunk(2), strict=True):
                within = kernel(by_class, by_class)
                for cell in by_cell.chunk(2):
                    total += within + kernel(cell, cell) - 2 * kernel(by_class, cell)
            return self.strength / 2 * total

        teacher = self.train(x, y, lambda network: 0)
        self.student = self.train(x, y, distillation)
        return self

    def train(self, x, y, penalty):
        hidden = nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        network = nn.Sequential(*hidden, nn.Linear(64, 2))
        adam = torch.optim.Adam(network.parameters(), 0.003)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, self.steps)
        for _ in range(self.steps):
            rows = torch.randint(len(x), (128,))
            adam.zero_grad()
            (F.cross_entropy(network(x[rows]), y[rows]) + penalty(network)).backward()
            adam.step()
            cosine.step()
        return network

    def predict(self, X, s):
        with torch.no_grad():
            return self.student(torch.from_numpy(self.table.transform(X))).argmax(1).numpy()

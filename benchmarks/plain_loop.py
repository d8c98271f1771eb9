"""The paper's recipe as one would write it without fedfire: PyTorch, and Flower's FedAvg."""

import numpy as np
import timm
import torch
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server.strategy import FedAvg
from PIL import Image
from torchvision import transforms

from fedfire.data.labels import CLASSES, NEUTRAL
from fedfire.model.backbones.weights import find_weights
from fedfire.recipes.fedavg.timm_network import published

SITES_PER_ROUND, EPOCHS, BATCH_SIZE, LR = 6, 3, 32, 0.001


class Pictures(torch.utils.data.Dataset):
    def __init__(self, pictures, size_px, flipped):
        self.pictures = pictures
        self.prepare = transforms.Compose(
            [
                transforms.Resize((size_px, size_px)),
                transforms.RandomHorizontalFlip(0.5 * flipped),
                transforms.ToTensor(),
                transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, at):
        picture = self.pictures[at]
        return self.prepare(Image.open(picture.path).convert("RGB")), CLASSES.index(picture.label)


class PlainLoop:
    def __init__(self, sites, size_px):
        torch.manual_seed(0)
        file = {"file": str(find_weights(published("resnet18"), None).path)}
        self.network = timm.create_model(
            "resnet18", pretrained=True, num_classes=len(CLASSES), pretrained_cfg_overlay=file
        )
        self.sites, self.size_px = sites, size_px
        self.arrays = self._arrays()

    def round(self, number):
        """Returns the bytes that the sites upload."""
        torch.manual_seed(number)
        chosen = np.random.default_rng(number).permutation(len(self.sites))[:SITES_PER_ROUND]
        sent = ndarrays_to_parameters(self.arrays)
        results = [(None, self._fit(sent, self.sites[at])) for at in chosen]
        uploaded = sum(len(tensor) for _, fit in results for tensor in fit.parameters.tensors)
        self.arrays = parameters_to_ndarrays(FedAvg().aggregate_fit(number, results, [])[0])
        return uploaded

    def accuracy(self, pictures):
        """Fire or smoke against neutral, at the likeliest class."""
        self._load(self.arrays)
        self.network.eval()
        batches = torch.utils.data.DataLoader(Pictures(pictures, self.size_px, False), BATCH_SIZE)
        with torch.inference_mode():
            right = sum(
                int(((self.network(x).argmax(1) == NEUTRAL) == (y == NEUTRAL)).sum())
                for x, y in batches
            )
        return right / len(pictures)

    def _fit(self, parameters, pictures):
        self._load(parameters_to_ndarrays(parameters))
        self.network.train()
        optimiser = torch.optim.SGD(self.network.parameters(), LR, momentum=0.9)
        own = Pictures(pictures, self.size_px, True)
        batches = torch.utils.data.DataLoader(own, BATCH_SIZE, shuffle=True)
        for _ in range(EPOCHS):
            for pixels, labels in batches:
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(self.network(pixels), labels).backward()
                optimiser.step()
        return FitRes(Status(Code.OK, ""), ndarrays_to_parameters(self._arrays()), len(own), {})

    def _arrays(self):
        return [tensor.numpy().copy() for tensor in self.network.state_dict().values()]

    def _load(self, arrays):
        names = self.network.state_dict()
        self.network.load_state_dict(dict(zip(names, map(torch.tensor, arrays), strict=True)))

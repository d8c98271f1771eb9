from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn.metrics import average_precision_score

from fedfire.data.boxes import Box
from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import in_split
from fedfire.model.model_file import BackboneId, Card
from fedfire.model.preprocessing import Preprocessing
from fedfire.recipes.fedavg.timm_network import arrays_of
from fedfire.study.rivals import yolo_training
from fedfire.study.rivals.precision import average_precision, iou
from fedfire.study.rivals.yolo import assign, fit_anchors
from fedfire.study.scales import YoloPlan
from tests.recipes.fedavg.test_cuda import pytestmark as needs_cuda

CARD = Card(
    recipe="fedavg",
    classes=CLASSES,
    preprocessing=Preprocessing(size_px=64),
    backbone=BackboneId(name="test_resnet", sha256=None),
)
A, B, ELSEWHERE = (Box("fire", x, 0, x + 0.2, 0.2) for x in (0, 0.4, 0.8))


def drawn(box):
    image = Image.new("RGB", (80, 64))
    corners = (80 * box.x0, 64 * box.y0, 80 * box.x1, 64 * box.y1)
    ImageDraw.Draw(image).rectangle(corners, "red")
    return image


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    (folder / "fire").mkdir()
    boxes = [Box("fire", x, y, x + 0.4, y + 0.4) for x, y in rng.uniform(0, 0.6, (48, 2))]
    for number, box in enumerate(boxes):
        drawn(box).save(folder / f"fire/{number}.png")
    pictures = load_dataset([folder]).pictures
    return [replace(p, boxes=(boxes[int(p.path.stem)],)) for p in pictures]


def train(pictures, epochs, file, device="cpu"):
    plan = YoloPlan(64, epochs, lr=0.005, batch_size=8)
    return yolo_training.train_yolo(pictures, CARD, None, plan, 0, torch.device(device), file)


def cut_off(monkeypatch, *how):
    """Trains for one epoch."""
    save = yolo_training._save

    def save_and_die(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(yolo_training, "_save", save_and_die)
    with pytest.raises(KeyboardInterrupt):
        train(*how)
    monkeypatch.undo()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_it_learns_where_a_square_is(squares, tmp_path, monkeypatch, device):
    training, file = in_split(squares, "train"), tmp_path / "yolo"
    cut_off(monkeypatch, training, 14, file, device)
    classifier = train(training, 14, file, device)
    unseen = [picture for picture in squares if picture.split != "train"]
    found = [classifier.boxes(open_picture(picture)) for picture in unseen]
    assert average_precision([picture.boxes for picture in unseen], found, "fire") > 0.7


def test_a_training_that_is_cut_off_goes_on_to_the_same_network(squares, tmp_path, monkeypatch):
    whole = train(squares[:8], 2, tmp_path / "whole")
    cut_off(monkeypatch, squares[:8], 2, tmp_path / "cut")
    resumed = arrays_of(train(squares[:8], 2, tmp_path / "cut").network)
    np.testing.assert_equal(resumed, arrays_of(whole.network))


@pytest.mark.parametrize("seed", range(6))
def test_a_box_follows_its_pixels_through_the_jitter(seed):
    box = Box("fire", 0.3, 0.35, 0.55, 0.7)
    image, (moved,) = yolo_training.jittered(drawn(box), [box], np.random.default_rng(seed))
    corners = image.getchannel("R").point(lambda level: 255 * (level > 100)).getbbox()
    assert iou(moved, Box("fire", *np.divide(corners, image.size * 2))) > 0.8


def test_anchors_are_the_common_shapes_and_answer_for_boxes_like_them():
    sides = np.linspace(0.1, 0.9, 9)
    anchors = fit_anchors([Box("fire", 0, 0, side, side / 2) for side in sides for _ in range(5)])
    np.testing.assert_allclose(anchors.view(9, 2)[:, 0], sides, atol=1e-6)
    one = torch.tensor([[0.2, 0.5, 0.4, 0.7]])  # On a grid of 4, its centre is at 1.2 and 2.4.
    _, *where = assign(one, torch.tensor([[0.04, 0.2], [0.3, 0.1], [0.9, 0.9]]), 4)
    assert set(map(tuple, torch.stack(where).T.tolist())) == {
        (1, r, c) for r in (1, 2) for c in (0, 1)
    }


def test_average_precision_by_hand():
    # Hit, the same box again, a miss and a hit: precision 1 at recall 1/3, and 1/2 at 2/3.
    found = [[(0.9, A), (0.8, A), (0.7, ELSEWHERE)], [(0.6, B), (0.99, replace(A, label="smoke"))]]
    assert average_precision([[A], [B, A]], found, "fire") == pytest.approx((1 + 1 / 2) / 3)
    assert average_precision([[A], [B, A]], found, "smoke") is None
    assert average_precision([[A]], [[]], "fire") == 0


def test_average_precision_is_scikit_learns_where_precision_only_falls():
    hits, sure = [1, 1, 0, 1, 0, 0, 1, 0], np.linspace(1, 0.1, 8)
    ours = average_precision([[A] * hit for hit in hits], [[(s, A)] for s in sure], "fire")
    assert ours == pytest.approx(average_precision_score(hits, sure))

"""What the proposal network and the two heads are taught."""

import torch
from torch import Tensor
from torch.nn import functional

from scope_daemon.cells import Label
from scope_daemon.training.detector.batches import CROP
from scope_daemon.training.detector.faster_rcnn import BACKGROUND, FasterRcnn, decode, encode
from scope_daemon.training.detector.fields import Truth
from scope_daemon.training.detector.refinement import Refinement
from scope_daemon.training.sets.coco import IGNORED

MISS_WEIGHT = 0.4
"""Of a missed parasite against a false one, since nearly all of a slide's cells are healthy."""
UNSEEN = 0.02
"""The chance that a cell is labelled infected though it shows nothing. Such a label, or a parasite
that blur has wiped out, must not teach that a plain cell is infected."""
CROPS_A_TILE = 12
STAGE_WEIGHT = 0.08
"""Naming the stage matters far less than finding the parasite."""


def overlap(one: Tensor, other: Tensor) -> Tensor:
    """Intersection over union of boxes that broadcast against each other."""
    low = torch.maximum(one[..., :2] - one[..., 2:] / 2, other[..., :2] - other[..., 2:] / 2)
    high = torch.minimum(one[..., :2] + one[..., 2:] / 2, other[..., :2] + other[..., 2:] / 2)
    shared = (high - low).clamp(min=0).prod(-1)
    return shared / (one[..., 2:].prod(-1) + other[..., 2:].prod(-1) - shared)


def _proposal_loss(
    network: FasterRcnn,
    logits: Tensor,
    deltas: Tensor,
    boxes: Tensor,
    labels: Tensor,
    complete: Tensor,
) -> Tensor:
    """A focal loss towards one peak at each cell's centre, on the anchor nearest its size."""
    size, device = logits.shape[-1], logits.device
    centres = (torch.arange(size, device=device) + 0.5) * network.stride
    away = (centres - boxes[..., :2, None]) / boxes[..., 2:, None]
    kinds = (boxes[..., None, 2:] / network.anchors).log().abs().sum(-1).argmin(-1)
    known = (labels != IGNORED) & ((boxes[..., :2] >= 0) & (boxes[..., :2] < CROP)).all(-1)

    def covered(profiles: Tensor, weights: Tensor) -> Tensor:
        return torch.einsum(
            "bna,bny,bnx->bayx", weights.float(), profiles[:, :, 1], profiles[:, :, 0]
        )

    own = functional.one_hot(kinds, len(network.anchors)) * known[..., None]
    near = covered((-(away**2) / (2 * 0.16**2)).exp(), own).clamp(max=1)
    within = (away.abs() < 0.45).float()
    judged = complete[:, None, None, None] | (covered(within, known[..., None]) > 0)
    judged = judged & (covered(within, (labels == IGNORED)[..., None]) == 0)

    image, _ = known.nonzero().T
    column, row = (boxes[known][:, :2] / network.stride).long().T
    weight = (1 - near) ** 4 * judged
    weight[image, kinds[known], row, column] = 0
    peak = logits[image, kinds[known], row, column]
    loss = (weight * logits.sigmoid() ** 2 * functional.softplus(logits)).sum()
    loss += ((1 - peak.sigmoid()) ** 2 * functional.softplus(-peak)).sum()
    # The peak may come out on a neighbour of the centre, so those learn the box too.
    column, row = (
        (index[:, None] + torch.randint(-1, 2, (len(index), 3), device=device)).clamp(0, size - 1)
        for index in (column, row)
    )
    kind = kinds[known][:, None].expand_as(row)
    target = encode(network.anchor_boxes(kind, row, column), boxes[known][:, None])
    loss += (deltas[image[:, None], kind, row, column] - target).abs().sum() / 2
    return loss / max(len(image), 1)


def _allowed(best: Tensor, label: Tensor, box: Tensor, complete: Tensor) -> Tensor:
    """(R, classes): the answers that are not wrong for each region."""
    matched, unmatched = (best >= 0.5) & (label != IGNORED), best < 0.25
    allowed = functional.one_hot(label.clamp(min=0), BACKGROUND + 1).bool()
    allowed[:, BACKGROUND] = ~matched
    allowed[unmatched & complete, :BACKGROUND] = False
    # A cell that is poorly framed, or that the crop cuts, may have its parasite out of view.
    cut = ((box[:, :2] - CROP / 2).abs() + 0.4 * box[:, 2:] > CROP / 2).any(1)
    allowed[:, Label.healthy] |= allowed[:, Label.infected] & (cut | ~matched)
    unknown = (unmatched & ~complete) | (~unmatched & (label == IGNORED))
    allowed[unknown] = True
    allowed[unknown & ~complete, Label.infected] = False
    return allowed


def detection_loss(network: FasterRcnn, images: Tensor, truth: Truth) -> Tensor:
    device, (boxes, labels, _, complete) = images.device, truth
    fine, context = network.features(images)
    logits, deltas = network.objectness(context)
    with torch.autocast(device.type, enabled=False):
        loss = _proposal_loss(network, logits, deltas, boxes, labels, complete)

    with torch.no_grad():
        image, regions, _ = network.propose(logits, deltas, -(-len(images) // CROPS_A_TILE))
        # Cells that were not proposed are added, and parasites and platelets once more.
        found = torch.zeros_like(boxes[..., 0]).index_add(
            0, image, (overlap(regions[:, None], boxes[image]) > 0.5).float()
        )
        wanted = (labels > Label.healthy) | ((labels == Label.healthy) & (found == 0))
        wanted &= ((boxes[..., :2] >= 0) & (boxes[..., :2] < CROP)).all(-1)
        image = torch.cat([image, wanted.nonzero()[:, 0]])
        regions = torch.cat(
            [regions, decode(boxes[wanted], 0.06 * torch.randn_like(boxes[wanted]))]
        )
        if len(image) < 2:
            return loss
        # Convolutions are planned anew for each batch size, so sizes are rounded.
        keep = torch.randperm(len(image), device=device)[: len(image) // 32 * 32 or None]
        image, regions = image[keep], regions[keep]
        best, match = overlap(regions[:, None], boxes[image]).max(1)
        label, box = labels[image, match], boxes[image, match]
        allowed = _allowed(best, label, box, complete[image])

    classes, refinement = network.classify(fine, context, image, regions)
    surprise = -classes.log_softmax(1).masked_fill(~allowed, -1e4).logsumexp(1)
    # A false parasite costs more than a missed one.
    weight = torch.where(allowed[:, Label.infected], 1.0, 2.0)
    fitted = (best >= 0.4) & (label != IGNORED)
    misplaced = ((refinement - encode(regions, box)).abs().sum(1) * fitted).mean()
    return loss + 4 * (weight * surprise).mean() + misplaced


def refinement_loss(
    head: Refinement, crops: Tensor, sizes: Tensor, infected: Tensor, stage: Tensor
) -> Tensor:
    logits, stages = head(crops, sizes)
    missed = -MISS_WEIGHT * (UNSEEN + (1 - UNSEEN) * logits.sigmoid()).log()
    wrong = missed.where(infected, functional.softplus(logits)).mean()
    misnamed = functional.cross_entropy(stages, stage, ignore_index=IGNORED, reduction="sum")
    return wrong + STAGE_WEIGHT * misnamed / len(crops)

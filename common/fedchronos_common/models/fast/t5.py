"""T5's stacks: the encoder, the decoder, and a decoder that knows it has only one token."""

import math

import torch
from torch import Tensor

from fedchronos_common.models.fast.checkpoint import Checkpoint
from fedchronos_common.models.fast.factors import AdaptedModules, Factors
from fedchronos_common.models.fast.packing import Packing, Unpacked
from fedchronos_common.models.fast.sublayers import (
    CROSS,
    Attention,
    FeedForward,
    LoneAttention,
    Norm,
    OneTokenCrossAttention,
)

_SELF, _FEED = "SelfAttention", "DenseReluDense"


def _position_bias(checkpoint: Checkpoint, stack: str, places: int) -> Tensor:
    """Return the [heads, places, places] bias, which is learned by distance: near ones each, far ones in log steps."""
    config, causal = checkpoint.config, stack == "decoder"
    buckets = config.relative_attention_num_buckets
    table = checkpoint.weight(
        f"{stack}.block.0.layer.0.{_SELF}.relative_attention_bias.weight", buckets, config.num_heads
    )
    per_direction = buckets if causal else buckets // 2
    near, place = per_direction // 2, torch.arange(places)
    growth = (place.clamp(min=near) / near).log() / math.log(config.relative_attention_max_distance / near)
    bucket_at = (place.clamp(max=near) + (growth * (per_direction - near)).long()).clamp(max=per_direction - 1)
    ahead = place - place[:, None]
    bucket = bucket_at[ahead.abs()] + per_direction * (ahead > 0)
    if causal:  # the buckets of later tokens hide them
        table = torch.cat([table, torch.full_like(table, -torch.inf)])
    return table.T[:, bucket.to(checkpoint.device)].to(checkpoint.dtype).contiguous()


def _decoder_layers(checkpoint: Checkpoint) -> list[str]:
    blocks = checkpoint.config.num_decoder_layers or checkpoint.config.num_layers
    return [f"decoder.block.{block}.layer" for block in range(blocks)]


class Encoder:
    def __init__(self, checkpoint: Checkpoint, adapted: AdaptedModules, most_places: int) -> None:
        self.blocks = [
            (Attention(checkpoint, adapted, f"{layer}.0", _SELF), FeedForward(checkpoint, f"{layer}.1", _FEED))
            for layer in (f"encoder.block.{block}.layer" for block in range(checkpoint.config.num_layers))
        ]
        self.norm = Norm(checkpoint, "encoder.final_layer_norm")
        self.position_bias = _position_bias(checkpoint, "encoder", most_places)

    def __call__(self, hidden: Tensor, packing: Packing, factors: Factors) -> Tensor:
        places = packing.visible.shape[1]
        bias = self.position_bias[:, :places, :places] + packing.hiding(self.position_bias.dtype)
        for attention, feed in self.blocks:
            hidden = feed(attention(hidden, packing, bias, factors))
        return self.norm.with_gain(hidden)


class OneTokenDecoder:
    def __init__(self, checkpoint: Checkpoint, adapted: AdaptedModules) -> None:
        self.blocks = [
            (
                LoneAttention(checkpoint, adapted, f"{layer}.0", _SELF),
                OneTokenCrossAttention(checkpoint, adapted, f"{layer}.1", CROSS),
                FeedForward(checkpoint, f"{layer}.2", _FEED),
            )
            for layer in _decoder_layers(checkpoint)
        ]
        self.norm = Norm(checkpoint, "decoder.final_layer_norm")

    def __call__(self, token: Tensor, encoded: Tensor, packing: Packing, factors: Factors) -> Tensor:
        memory, bias = packing.spread(encoded).squeeze(1), packing.hiding(encoded.dtype).squeeze(1)
        hidden = token.expand(len(memory), -1)
        for own, cross, feed in self.blocks:
            hidden = feed(cross.recall(own(hidden, factors), memory, bias, factors))
        return self.norm.with_gain(hidden)


class Decoder:
    def __init__(self, checkpoint: Checkpoint, adapted: AdaptedModules, most_places: int) -> None:
        self.blocks = [
            (
                Attention(checkpoint, adapted, f"{layer}.0", _SELF),
                Attention(checkpoint, adapted, f"{layer}.1", CROSS),
                FeedForward(checkpoint, f"{layer}.2", _FEED),
            )
            for layer in _decoder_layers(checkpoint)
        ]
        self.norm = Norm(checkpoint, "decoder.final_layer_norm")
        self.position_bias = _position_bias(checkpoint, "decoder", most_places)


class Decoding:
    """A decoder at work on encoded windows, with as many paths for each. It remembers the tokens it has been fed."""

    def __init__(self, decoder: Decoder, encoded: Tensor, packing: Packing, factors: Factors) -> None:
        self._decoder, self._factors = decoder, factors
        source = encoded.to(decoder.position_bias.dtype)
        self._memory = [cross.keys_and_values(source, packing, factors) for _, cross, _ in decoder.blocks]
        self._hiding = packing.hiding(source.dtype)
        self._past: dict[Attention, tuple[Tensor, Tensor]] = {}
        self._fed = 0

    def feed(self, tokens: Tensor) -> Tensor:
        """Take each path's next [paths, places, width] tokens, and return their rows, normalised without gain."""
        (paths, places, _), factors = tokens.shape, self._factors
        # To the memory, all paths of a window are one row of queries, so they share its keys and values.
        by_path, by_window = Unpacked(paths), Unpacked(len(self._hiding))
        self._fed += places
        bias = self._decoder.position_bias[:, self._fed - places : self._fed, : self._fed]
        hidden = tokens.flatten(0, 1)
        for (own, cross, feed), memory in zip(self._decoder.blocks, self._memory, strict=True):
            normal = own.norm(hidden)
            key, value = own.keys_and_values(normal, by_path, factors)
            if own in self._past:
                key, value = (torch.cat(pair, dim=2) for pair in zip(self._past[own], (key, value), strict=True))
            self._past[own] = key, value
            hidden = hidden + own.attend(own.queries(normal, by_path, factors), key, value, bias, by_path)
            query = cross.queries(cross.norm(hidden), by_window, factors)
            hidden = feed(hidden + cross.attend(query, *memory, self._hiding, by_window))
        return self._decoder.norm(hidden)

"""Chronos-T5, the FedChronos paper's model: values as tokens, cross-entropy, and quantiles of sampled paths."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fedchronos_common.models.fast.checkpoint import Checkpoint, NotCoveredError
from fedchronos_common.models.fast.factors import AdaptedModules
from fedchronos_common.models.fast.packing import Packing
from fedchronos_common.models.fast.products import frozen_product
from fedchronos_common.models.fast.t5 import Decoder, Decoding, Encoder
from fedchronos_common.quantiles import LEVELS

WINDOWS_SAMPLED_AT_ONCE = 4
_IGNORED = -100


class ChronosT5:
    """See ``Backbone``. The library supplies the tokenizer, and works out which weights are tied."""

    sampled = True

    def __init__(self, pipeline: Any, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        model, self._tokenizer, self._config = pipeline.inner_model, pipeline.tokenizer, pipeline.model.config
        if model.config.model_type != "t5" or model.config.feed_forward_proj != "relu":
            raise NotCoveredError
        self.device, self.dtype, self.horizon = device, dtype, int(self._config.prediction_length)
        checkpoint = Checkpoint(folder, device, dtype, model.state_dict())
        self._adapted = AdaptedModules(checkpoint)
        self._encoder = Encoder(checkpoint, self._adapted, self._config.context_length + 1)
        self._decoder = Decoder(checkpoint, self._adapted, self.horizon + 1)
        self.layout = self._adapted.layout
        self._start = checkpoint.config.decoder_start_token_id
        vocabulary, width = model.config.vocab_size, model.config.d_model
        self._embedding = checkpoint.weight("shared.weight", vocabulary, width)
        gain = self._decoder.norm.gain * (width**-0.5 if model.config.scale_decoder_outputs else 1)
        self._to_logits = checkpoint.weight("lm_head.weight", vocabulary, width).mul_(gain).to(dtype).T
        # Every window is sampled with the same draws, so that its forecast repeats and ignores the rest of its batch.
        draws = torch.rand(self.horizon, self._config.num_samples, 1, generator=torch.Generator().manual_seed(0))
        self._draws = draws.to(device)

    def base_weight(self, module: str) -> Tensor:
        return self._adapted.base_weight(module)

    def _decoding(self, tokens: Tensor, visible: Tensor, adapters: Tensor) -> Decoding:
        packing, factors = Packing(visible.to(self.device), len(adapters)), self._adapted.factors(adapters)
        encoded = self._encoder(self._embedding[packing.pack(tokens.to(self.device))], packing, factors)
        return Decoding(self._decoder, encoded, packing, factors)

    def _next_logits(self, decoding: Decoding, tokens: Tensor) -> Tensor:
        return frozen_product(decoding.feed(self._embedding[tokens]), self._to_logits).float()

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        tokens, visible, scale = self._tokenizer.context_input_transform(context.cpu())
        labels, known = (part.to(self.device) for part in self._tokenizer.label_input_transform(target.cpu(), scale))
        shifted = functional.pad(labels[:, :-1], (1, 0), value=self._start)
        logits = self._next_logits(self._decoding(tokens, visible, adapters), shifted)
        losses = functional.cross_entropy(logits, labels.masked_fill(~known, _IGNORED).flatten(), reduction="none")
        return losses.view_as(labels).sum(1) / known.sum(1)

    def _paths(self, tokens: Tensor, visible: Tensor, adapter: Tensor) -> Tensor:
        """Sample [windows, samples, horizon] tokens from the top k, as the library's pipeline does."""
        config, windows = self._config, len(tokens)
        decoding = self._decoding(tokens, visible, adapter[None])
        path = [torch.full((windows * config.num_samples, 1), self._start, device=self.device)]
        for draws in self._draws:
            logits = self._next_logits(decoding, path[-1]) / config.temperature
            logits[:, : config.n_special_tokens] = -torch.inf
            likeliest = logits.topk(config.top_k).indices.sort().values
            odds = logits.gather(1, likeliest).softmax(1).cumsum(1)
            path.append(likeliest.gather(1, torch.searchsorted(odds, draws.repeat(windows, 1) * odds[:, -1:])))
        return torch.cat(path[1:], 1).unflatten(0, (windows, -1))

    @torch.no_grad()
    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        tokens, visible, scale = self._tokenizer.context_input_transform(context.cpu())
        paths = [
            self._paths(tokens[some], visible[some], adapter).cpu()
            for site, adapter in zip(torch.arange(len(context)).chunk(len(adapters)), adapters, strict=True)
            for some in site.split(WINDOWS_SAMPLED_AT_ONCE)
        ]
        values = self._tokenizer.output_transform(torch.cat(paths), scale)
        return values.quantile(torch.tensor(LEVELS), dim=1).permute(1, 2, 0).to(self.device)

"""Chronos-T5, the FedChronos paper's model: values as tokens, cross-entropy, and quantiles of sampled paths."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from fedchronos.models.backbone import LEVELS
from fedchronos.models.loading import load_pipeline
from fedchronos.models.site_lora import SiteLora

WINDOWS_SAMPLED_AT_ONCE = 4
_IGNORED = -100


class ChronosT5(SiteLora):
    """See ``Backbone``."""

    sampled = True

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        pipeline = load_pipeline(folder)
        super().__init__(pipeline.inner_model, device, dtype)
        self._tokenizer, self._config = pipeline.tokenizer, pipeline.model.config
        self.horizon = int(self._config.prediction_length)
        # Every window is sampled with the same draws, so that its forecast repeats and ignores the rest of its batch.
        draws = torch.rand(self.horizon, self._config.num_samples, 1, generator=torch.Generator().manual_seed(0))
        self._draws = draws.to(device)

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        tokens, visible, scale = self._tokenizer.context_input_transform(context.cpu())
        labels, known = self._tokenizer.label_input_transform(target.cpu(), scale)
        labels = labels.masked_fill(~known, _IGNORED).to(self.device)
        with self.adapted(adapters):
            logits = self.model(
                input_ids=tokens.to(self.device),
                attention_mask=visible.to(self.device),
                decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(labels),
                use_cache=False,
            ).logits
        losses = functional.cross_entropy(logits.float().flatten(0, 1), labels.flatten(), reduction="none")
        return losses.view_as(labels).sum(1) / known.sum(1).to(self.device)

    def _paths(self, tokens: Tensor, visible: Tensor) -> Tensor:
        """Sample [windows, samples, horizon] tokens from the top k, as the library's pipeline does."""
        config, windows = self._config, len(tokens)
        memory = self.model.encoder(input_ids=tokens, attention_mask=visible).last_hidden_state
        memory, visible = (part.repeat_interleave(config.num_samples, 0) for part in (memory, visible))
        path, cache = [tokens.new_full((len(memory), 1), self.model.config.decoder_start_token_id)], None
        for draws in self._draws:
            step = self.model(
                encoder_outputs=(memory,), attention_mask=visible, decoder_input_ids=path[-1], cache=cache
            )
            logits, cache = step.logits[:, -1].float() / config.temperature, step.cache
            logits[:, : config.n_special_tokens] = -torch.inf
            likeliest = logits.topk(config.top_k).indices.sort().values
            odds = logits.gather(1, likeliest).softmax(1).cumsum(1)
            path.append(likeliest.gather(1, torch.searchsorted(odds, draws.repeat(windows, 1) * odds[:, -1:])))
        return torch.cat(path[1:], 1).unflatten(0, (windows, -1))

    @torch.no_grad()
    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        tokens, visible, scale = self._tokenizer.context_input_transform(context.cpu())
        paths = []
        for site, adapter in zip(torch.arange(len(context)).chunk(len(adapters)), adapters, strict=True):
            with self.adapted(adapter[None]):
                for some in site.split(WINDOWS_SAMPLED_AT_ONCE):
                    paths.append(self._paths(tokens[some].to(self.device), visible[some].to(self.device)).cpu())
        values = self._tokenizer.output_transform(torch.cat(paths), scale)
        return values.quantile(torch.tensor(LEVELS), dim=1).permute(1, 2, 0).to(self.device)

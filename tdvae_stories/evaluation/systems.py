"""The systems that the generation benchmark compares."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from omegaconf import OmegaConf

from tdvae_stories.evaluation.generation import System
from tdvae_stories.evaluation.language_model import LanguageModel
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.settings import FUTURES, WritingSettings
from tdvae_stories.lm.architectures import window_size
from tdvae_stories.lm.inference_copy import inference_copy
from tdvae_stories.lm.precision import seeded_globally
from tdvae_stories.lm.tokens import encode_texts
from tdvae_stories.scoring import RULES_VERSION
from tdvae_stories.storage.hub import HUB, BaseModel
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text import split_sentences

_SYSTEMS: dict[str, tuple[str, dict[str, Any]]] = {
    "sample": ("The writer alone", {"mode": "sample"}),
    "gold": ("Gold text", {}),
    "untuned": ("Untuned, through transformers", {}),
    "lstm": ("LSTM reranking", {"mode": "rerank"}),
    "paper-score": ("Reranking, paper's score", {"mode": "rerank", "score": "cosine"}),
    "paper-search": ("The paper's search", {"preset": "paper"}),
    "rerank": ("Reranking", {"mode": "rerank"}),
    "condition": ("Conditioning", {"mode": "condition"}),
    "both": ("Conditioning and reranking", {"mode": "both"}),
    "futures": ("A sampled plan, written out", {}),
}
_TOKENS_A_SENTENCE = 40


class ModelSystem:
    def __init__(self, model: StoryModel, preset: str = "default", writer: str | None = None, **changes: Any) -> None:
        self._model = model
        self._writer = writer
        self._settings = WritingSettings.of(preset, **changes)
        self.fingerprint = (
            f"{model.fingerprint()} {writer and HUB.revision_of(writer)} {self._settings} {RULES_VERSION}"
        )

    def __call__(self, stories: list[list[str]], count: int, seeds: list[int]) -> list[list[str]]:
        return self.fill([Gap(story, count) for story in stories], seeds)

    def fill(self, gaps: Sequence[Gap], seeds: Sequence[int]) -> list[list[str]]:
        return [result.sentences for result in self._model.fill(gaps, seeds, self._settings, self._writer)]


class FuturesSystem:
    def __init__(self, model: StoryModel, **changes: Any) -> None:
        self._model = model
        self._changes = changes
        self.fingerprint = f"futures {FUTURES} {ModelSystem(model, **changes).fingerprint}"

    def __call__(self, stories: list[list[str]], count: int, seeds: list[int]) -> list[list[str]]:
        jobs = zip(stories, seeds, strict=True)
        return [self._model.futures(story, 1, count, seed, **self._changes)[0].sentences for story, seed in jobs]


class UntunedSystem(LanguageModel):
    """The baseline that a user would try first: transformers' `generate` at a low temperature, split into sentences."""

    def __init__(
        self,
        device: str,
        precision: str,
        writer: str,
        temperature: float = 0.75,
        top_p: float = 0.925,
        top_k: int = 50,  # transformers' own default
        no_repeat: int = 4,
    ) -> None:
        super().__init__(writer, device)
        self._precision = precision
        self._options = {
            "temperature": float(temperature),
            "top_p": top_p,
            "top_k": top_k,
            "no_repeat_ngram_size": no_repeat,
        }
        self.fingerprint = f"untuned {self.fingerprint} {precision} {self._options}"

    @cached_property
    def model(self) -> BaseModel:
        return inference_copy(HUB.load_model(self.name, dtype="auto").to(self._device), self._precision)

    def __call__(self, stories: list[list[str]], count: int, seeds: list[int]) -> list[list[str]]:
        return [self._continue(story, count, seed) for story, seed in zip(stories, seeds, strict=True)]

    def _continue(self, story: list[str], count: int, seed: int) -> list[str]:
        longest = count * _TOKENS_A_SENTENCE
        end = self.tokenizer.eos_token_id
        room = window_size(self.model.config) - longest
        prompt = torch.tensor(encode_texts(self.tokenizer, [" ".join(story)]), device=self._device)[:, -room:]

        def sentences(tokens: torch.Tensor) -> list[str]:
            return split_sentences(self.tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True))

        with seeded_globally(seed, prompt.device):
            output = self.model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                do_sample=True,
                return_dict_in_generate=False,
                **self._options,
                max_new_tokens=longest,
                suppress_tokens=[end],
                pad_token_id=end,
                stopping_criteria=[lambda tokens, _, **__: tokens.new_tensor([len(sentences(tokens)) > count]).bool()],
            )
        return sentences(output)[:count]


def standard_systems(names: Sequence[str], model: StoryModel) -> dict[str, System | None]:
    """Build the named systems, by their titles in the table.

    A name may override settings, as in `both:plan_strength=0.5:beam=2` or `rerank:writer=org/name`.
    """
    systems: dict[str, System | None] = {}
    for name, *changes in (name.split(":") for name in names):
        if name not in _SYSTEMS:
            raise ValueError(f"unknown system {name!r}; choose from {', '.join(_SYSTEMS)}")
        title, settings = _SYSTEMS[name]
        settings = settings | {str(key): value for key, value in OmegaConf.from_dotlist(changes).items()}
        try:
            systems[", ".join([title, *changes])] = _system(name, model, settings)
        except TypeError as error:
            raise ValueError(f"bad setting for the system {name!r}: {error}") from None
    return systems


def _system(name: str, model: StoryModel, settings: dict[str, Any]) -> System | None:
    backbone = model.config.backbone
    if name == "untuned":
        return UntunedSystem(str(model.device), backbone.precision, settings.pop("writer", backbone.name), **settings)
    if name == "gold" and settings:
        raise TypeError("the author's own text takes no settings")
    if name == "futures":
        return FuturesSystem(model, **settings)
    if name == "lstm":
        model = StoryModel.from_pretrained("lstm", precision=backbone.precision).to(model.device)
    return None if name == "gold" else ModelSystem(model, **settings)

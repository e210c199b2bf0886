"""Make a writer of whatever the user passed as `writer=`."""

from pathlib import Path

from torch import nn

from tdvae_stories.generation.writers.base import FunctionWriter, Writer, WriterFunction
from tdvae_stories.generation.writers.local import LocalWriter
from tdvae_stories.generation.writers.prompts import chat_prompt, keyword_prompt, later_prompt, plain_prompt
from tdvae_stories.generation.writers.server import ServerWriter
from tdvae_stories.lm.outside_models import ModelSource, OutsideModels
from tdvae_stories.lm.samplers import FastSampler
from tdvae_stories.models.stack import Stack

WriterSource = Writer | ModelSource | WriterFunction | None


def is_server(source: WriterSource) -> bool:
    return isinstance(source, str) and "://" in source


def as_writer(source: WriterSource, model: Stack, outside: OutsideModels) -> Writer:
    """None is the stack's own language model. Another model runs on its device, and in its precision."""
    backbone = model.backbone
    config = backbone.config
    if source is None:
        prompt = keyword_prompt if config.keyword_hints else later_prompt if config.hints else plain_prompt
        return LocalWriter(FastSampler(backbone.packed_lm), backbone.tokenizer, prompt, model.memory)
    if isinstance(source, Writer):
        return source
    if is_server(source):
        return ServerWriter(str(source))
    if isinstance(source, str | Path | tuple):
        sampler, tokenizer = outside.sampler(source, model.device, config.precision, backbone.hub)
        return LocalWriter(sampler, tokenizer, chat_prompt if tokenizer.chat_template else plain_prompt)
    if isinstance(source, nn.Module | type) or not callable(source):
        raise TypeError(
            "writer should be a Writer object, a model's name, an address, a (model, tokenizer) pair or a function"
        )
    return FunctionWriter(source)

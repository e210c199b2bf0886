"""Tokenise sentences for any Hugging Face causal model."""

from collections.abc import Sequence

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import Tokenizer

_ENDING_TOKENS = 4


def tokenise(tokenizer: Tokenizer, sentences: Sequence[str]) -> list[Tokens]:
    """Return each sentence's tokens as they stand in running text, after a space. "<|endoftext|>" is just text."""
    # Some tokenizers add a space of their own to the start of a text, so each sentence follows a word that is cut off.
    lead, *texts = encode_texts(tokenizer, ["a", *(f"a {sentence}" for sentence in sentences)])
    return [tokens[len(lead) :] for tokens in texts]


def running_tokens(tokenizer: Tokenizer, sentences: Sequence[str]) -> Tokens:
    """Return the tokens of the sentences, end to end."""
    return [token for tokens in tokenise(tokenizer, sentences) for token in tokens]


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> list[Tokens]:
    """Return each text's tokens as it stands, with no special token."""
    return tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


def decode_after(tokenizer: Tokenizer, previous: int, tokens: Tokens) -> str:
    """Decode `tokens` as they stand after another token. Some tokenizers would otherwise drop the space before them."""
    before, text = tokenizer.batch_decode([[previous], [previous, *tokens]], clean_up_tokenization_spaces=False)
    return text[len(before) :]


def token_texts(tokenizer: Tokenizer, count: int) -> list[str]:
    """Decode each of the first `count` tokens as it stands in running text."""
    (lead,) = encode_texts(tokenizer, ["a"])
    before, *texts = tokenizer.batch_decode(
        [lead, *([*lead, token] for token in range(count))], clean_up_tokenization_spaces=False
    )
    return [text[len(before) :] for text in texts]


def start_token(tokenizer: Tokenizer) -> int:
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id


def clip(sentence: Tokens, limit: int) -> Tokens:
    """Cut a sentence to `limit` tokens. Its ending stays, since a closing quote says who speaks next."""
    return sentence if len(sentence) <= limit else sentence[: limit - _ENDING_TOKENS] + sentence[-_ENDING_TOKENS:]

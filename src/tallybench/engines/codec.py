"""Between text and token ids: the chat template, length caps, stop strings and offsets."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from tallybench.prefixes import shared_length
from tallybench.settings import ModelSettings
from tallybench.thinking import opened_by, starts_thinking, thinking_span
from tallybench.types import (
    Completion,
    ContextOverflow,
    Finish,
    Preamble,
    Prompt,
    Request,
    TallyError,
)

_INCOMPLETE = "\ufffd"  # what a token that holds part of a character decodes to
_LONGEST_CHARACTER = 16  # tokens; a longer run that decodes to nothing whole is not text
# Some templates write today's date, which would change the prompt under one cache key.
_TEMPLATE_DATE = datetime(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_STAND_IN = "\U0010fffd"  # holds the place of a control token's name while a template is applied


def messages(preamble: Preamble, user: str) -> list[dict[str, str]]:
    turns = [("system", preamble.system)] if preamble.system else []
    for asked, replied in preamble.examples:
        turns += [("user", asked), ("assistant", replied)]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", user)]]


def asks_one_step(prompt: Prompt) -> bool:
    """Whether it continues a text for a single line, which may lie inside the thinking."""
    return bool(prompt.prefill) and "\n" in prompt.stop


def find_stop(text: str, prompt: Prompt) -> int | None:
    """Where the first stop string starts. Thinking is exempt, even if it was not asked for."""
    end = 0 if asks_one_step(prompt) else thinking_span(prompt.prefill + text)[1]
    if end is None:
        return None
    start = max(0, end - len(prompt.prefill))
    return min((at for stop in prompt.stop if (at := text.find(stop, start)) >= 0), default=None)


@dataclass(frozen=True, slots=True)
class Encoded:
    tokens: list[int]
    room: int  # how many tokens may follow; 0 when the prefill has used up the cap
    opening: str  # the thinking tag, if the template opened one
    forced: list[int]  # the output, if it is given


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    finish: Finish
    offsets: array[int]


class Codec:
    def __init__(self, tokenizer: Any, model: ModelSettings, ends: Iterable[int], context: int):
        self.context = context
        self.end_tokens = frozenset({*ends, tokenizer.eos_token_id} - {None})
        self.thinking = model.thinking
        self._tokenizer = tokenizer
        self._name = model.name
        self._chat = bool(tokenizer.chat_template) if model.chat is None else model.chat
        if self._chat and not tokenizer.chat_template:
            raise TallyError(f"{model.name} has no chat template: set model.chat to false.")
        template = tokenizer.get_chat_template() if self._chat else ""
        self._template = _TODAY.sub(lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), template)
        # Decoding behind a token keeps the leading space that some tokenizers would drop.
        self._anchor = tokenizer.encode("a", add_special_tokens=False)
        self._anchor_length = len(tokenizer.decode(self._anchor))
        # Byte-level decoding is concatenation, so whole pieces need no second pass.
        decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
        self._pieces_join = type(decoder).__name__ == "ByteLevel"
        added = tokenizer.added_tokens_decoder.values()
        controls = sorted({token.content for token in added if token.special}, key=len)[::-1]
        self._controls = re.compile("|".join(map(re.escape, [*controls, _STAND_IN])))
        # The text on each side of such a token is tokenized by itself.
        firm = [
            t.content
            for t in added
            if t.special and not (t.lstrip or t.normalized or t.single_word)
        ]
        names = [token.content for token in added]
        cuts = [name for name in firm if not any(name in other[1:] for other in names)]
        self._turn_starts = re.compile(f"(?={'|'.join(map(re.escape, cuts))})" if cuts else "(?!)")
        self._tokens_of = lru_cache(maxsize=4096)(self._tokenize)
        self._split_head = lru_cache(maxsize=4096)(self._split_head_uncached)
        self._rendered = lru_cache(maxsize=4096)(self.render)
        self.piece = lru_cache(maxsize=None)(lambda token: self._text([token]))
        self._encode = lru_cache(maxsize=4096)(self._encode_uncached)

    @classmethod
    def load(cls, folder: Path, model: ModelSettings, context: int | None = None) -> Codec:
        from transformers import AutoConfig, AutoTokenizer, GenerationConfig

        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
        except (OSError, ValueError) as error:
            raise TallyError(f"Cannot load the tokenizer of {model.name}: {error}") from error
        has_own = (folder / "generation_config.json").exists()
        ends = (GenerationConfig.from_pretrained(folder) if has_own else config).eos_token_id
        ends = [ends] if isinstance(ends, int) else ends or []
        return cls(tokenizer, model, ends, context or context_of(config))

    def render(self, prompt: Prompt) -> str:
        """The prompt as the model sees it, without the prefill."""
        if not self._chat:
            turns = [*prompt.preamble.examples, (prompt.user, "")]
            blocks = [f"{asked}\nAnswer:\n{replied}" for asked, replied in turns]
            return "\n\n".join(filter(None, [prompt.preamble.system, *blocks]))
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages(prompt.preamble, prompt.user),
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=self.thinking,
                chat_template=self._template,
            )
        except TemplateError as error:
            raise TallyError(
                f"The chat template of {self._name} refuses the prompt ({error}). "
                "If it takes no system prompt, empty `system` in the prompt pack."
            ) from error
        return text

    def _encode_uncached(self, prompt: Prompt) -> tuple[list[int], int, str]:
        quoted = self._controls.findall(prompt.user)
        head = self._rendered(Prompt(prompt.preamble, self._controls.sub(_STAND_IN, prompt.user)))
        opening = opened_by(head)
        if opening and not self.thinking:
            raise TallyError(f"{self._name} always thinks: set model.thinking to true.")
        if starts_thinking(prompt.prefill):  # a kept text has the template's tag already
            head, opening = head.removesuffix(opening), ""
        first, *rest = (head + prompt.prefill).split(_STAND_IN, len(quoted))
        # A chat template writes its own special tokens; adding more would double the BOS.
        if not self._chat:
            tokens = self._tokenizer.encode(first)
        elif quoted:
            tokens = [*self._tokens_of(first)]
        else:
            earlier, last_turn = self._split_head(head)
            tokens = earlier + self._tokens_of(last_turn + prompt.prefill)
        for name, after in zip(quoted, rest, strict=True):  # in a question, <|im_end|> is text
            tokens += self._tokenizer.encode(
                name, add_special_tokens=False, split_special_tokens=True
            )
            tokens += self._tokenizer.encode(after, add_special_tokens=False)
        if not prompt.prefill:
            return tokens, 0, opening
        bare, _, _ = self._encode(Prompt(prompt.preamble, prompt.user, prompt.stop))
        return tokens, len(tokens) - len(bare), opening

    def _tokenize(self, text: str) -> list[int]:
        if not self._pieces_join:
            return list(self._tokenizer.encode(text, add_special_tokens=False))
        # transformers would only add offsets, which take a third of the time.
        backend = self._tokenizer.backend_tokenizer
        return list(backend.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def _split_head_uncached(self, head: str) -> tuple[list[int], str]:
        """The tokens before the last turn, and its text. Exemplars are tokenized only once."""
        *earlier, last = self._turn_starts.split(head)
        return [*chain.from_iterable(map(self._tokens_of, earlier))], last

    def encode(self, request: Request) -> Encoded:
        tokens, prefilled, opening = self._encode(request.prompt)
        room = max(0, min(request.max_new_tokens, request.max_tokens - prefilled))
        forced = []
        if request.forced:
            whole = replace(request.prompt, prefill=request.prompt.prefill + request.forced)
            forced = self._encode(whole)[0][len(tokens) :]
            room = len(forced)
        if len(tokens) + room > self.context:
            raise ContextOverflow(
                f"A prompt of {len(tokens)} tokens and {room} more to generate do not fit the "
                f"{self.context}-token context of {self._name}. Lower decoding.max_tokens, use "
                "fewer exemplars, or give the server a larger context."
            )
        return Encoded(tokens, room, opening, forced)

    def after_preamble(self, prompt: Prompt) -> list[int]:
        """The tokens of a prompt from the user's turn on, which no other question shares."""
        return self._turn(prompt.user, prompt.prefill)[self._shared_start :]

    def _turn(self, user: str, prefill: str = "") -> list[int]:
        return self._encode(Prompt(Preamble(), user, (), prefill))[0]

    @cached_property
    def _shared_start(self) -> int:
        return shared_length(self._turn("a"), self._turn("b"))

    def ids_of(self, completion: Completion) -> Sequence[int]:
        """A server that gives no token ids has checksums in their place, which are far larger."""
        has_ids = completion.tokens and max(completion.tokens) < 2**24
        return completion.tokens if has_ids else self._tokenize(completion.text)

    def count(self, text: str) -> int:
        return len(self._tokenize(text))

    def _text(self, tokens: list[int]) -> str:
        text: str = self._tokenizer.decode(
            self._anchor + tokens, clean_up_tokenization_spaces=False
        )
        return text[self._anchor_length :]

    def ends(self, output: list[int], prompt: Prompt, opening: str) -> bool:
        """Whether the newest token ends the output."""
        if output[-1] in self.end_tokens:
            return True
        piece = self.piece(output[-1])
        for string in prompt.stop:
            if string[-1] not in piece and _INCOMPLETE not in piece:
                continue
            # The end first, so that the whole output is seldom decoded.
            if string in self._text(output[-len(string.encode()) - 1 :]):
                return find_stop(opening + self._text(output), prompt) is not None
        return False

    def decode(self, output: list[int], prompt: Prompt, opening: str) -> Decoded:
        ended = bool(output) and output[-1] in self.end_tokens
        spoken = output[:-1] if ended else output
        pieces = list(map(self.piece, spoken))
        joined = "".join(pieces)
        text = joined if self._pieces_join and _INCOMPLETE not in joined else self._text(spoken)
        starts: Iterator[int] = accumulate(map(len, pieces), initial=len(opening))
        if joined != text:
            starts = (len(opening) + at for at in self._starts_of_partial_characters(spoken, text))
        offsets = array("i", [*islice(starts, len(output))])
        cut = find_stop(text := opening + text, prompt)
        finish: Finish = "stop" if ended or cut is not None else "length"
        return Decoded(text[:cut], finish, offsets)

    def _starts_of_partial_characters(self, tokens: list[int], text: str) -> Iterator[int]:
        """Where each token starts, and the end. Only the tokens of one character are redecoded."""
        first = position = 0  # the tokens before `first` make up the text before `position`
        yield 0
        for end in range(1, len(tokens) + 1):
            head = self.piece(tokens[first]) if end == first + 1 else self._text(tokens[first:end])
            whole = shared_length(head, text[position : position + len(head)])
            yield position + whole
            settled = whole == len(head) and not head.endswith(_INCOMPLETE)
            if settled or end - first >= _LONGEST_CHARACTER:
                first, position = end, position + whole


def context_of(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length the rotation changes for a whole batch, and for keys already stored.
        return int(rope["original_max_position_embeddings"])
    return int(getattr(config, "max_position_embeddings", None) or 2**20)

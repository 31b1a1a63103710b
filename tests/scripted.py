"""A stand-in model that knows every prompt format. Its tokens are characters."""

import asyncio
import math
import string
import uuid
import zlib
from array import array
from random import Random

from tallybench.types import Completion

LETTER = -math.log(26)


def truth(user):
    """Any fixed function of the question will do for a gold answer."""
    return 10 + sum(map(int, filter(str.isdigit, user))) % 80


def script(user, prefill, seed, temperature=0.7, accuracy=0.6):
    """(character, logprob) pairs. The random word makes honest samples part unpredictably."""
    rng = Random(zlib.crc32(f"{user}{prefill}{seed if temperature else ''}".encode()))
    value = truth(user) + (0 if rng.random() < accuracy else rng.randint(1, 3))

    def plain(text):
        return [(character, 0.0) for character in text]

    word = [(letter, LETTER) for letter in rng.choices(string.ascii_lowercase, k=12)]
    if user.endswith("reply None."):
        return plain(rng.choice(["Step 2", "None"]))
    if user.endswith("most common answer?"):
        return plain("Solution 1")
    label = prefill.rpartition("\n")[2]
    if user.startswith("Rewrite"):
        return plain(f"- {user.partition(': ')[2].rstrip('?')}.\nWhat is it?")
    if label.startswith("Sub-question"):
        return plain(" What is ") + word + plain("?\nAnswer")
    if label.startswith(("Step", "Answer")):
        return plain(" Consider ") + word + plain(".\nMore")
    opening = [] if prefill else plain("Let us see.\n")
    return opening + plain("Think of ") + word + plain(f".\nThe answer is {value}.")


class ScriptedEngine:
    def __init__(self, write=script, hardware="script"):
        self.write, self.hardware = write, hardware
        self.requests, self.completions = [], []

    def watched(self, request):
        return zlib.crc32(request.prompt.user.encode()) / 2**32

    async def generate(self, request, priority):
        self.requests.append(request)
        for _ in range(request.seed % 3):  # replies arrive out of order
            await asyncio.sleep(0)
        prompt = request.prompt
        written = self.write(prompt.user, prompt.prefill, request.seed, request.temperature)
        if isinstance(written, str):
            written = [(character, 0.0) for character in written]
        room = max(0, min(request.max_new_tokens, request.max_tokens - len(prompt.prefill)))
        finish, written = "length" if len(written) > room else "stop", written[:room]
        text = "".join(character for character, _ in written)
        for stop in prompt.stop:
            if stop in text:
                text, finish = text.partition(stop)[0], "stop"
                written = written[: len(text) + len(stop)]
        spread = array("f", [1 - logprob for _, logprob in written] * request.top_logprobs)
        completion = Completion(
            text,
            finish,
            prompt_tokens=len(prompt.user + prompt.prefill),
            output_tokens=len(written),
            seconds=len(written) / 100,
            engine_seconds=len(written) / 1000,
            request_id=uuid.uuid4().hex,
            hardware=self.hardware,
            tokens=array("i", [ord(character) for character, _ in written]),
            offsets=array("i", range(len(written))),
            logprobs=array("f", [logprob for _, logprob in written]),
            surprisal=array("f", [-logprob for _, logprob in written]),
            entropy=spread,
            confidence=spread,
            watched=self.watched(request) if request.watch else None,
        )
        self.completions.append(completion)
        return completion

    async def close(self):
        pass

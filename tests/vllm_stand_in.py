"""vLLM's own command and API server, with transformers on the CPU in place of its engine core.

All that a client can see is then vLLM's own code: options, routes, the key, the seeds that `n`
gives, stop strings and the forms of logprobs. Run it with a Python that can import vLLM:

    TALLYBENCH_TEST_VLLM="PYTHON tests/vllm_stand_in.py" pytest tests/test_engine_contract.py
"""

import asyncio
import os
from types import SimpleNamespace

os.environ["VLLM_TARGET_DEVICE"] = "cpu"

import numpy as np
import torch
from transformers import AutoModelForCausalLM
from vllm.entrypoints.cli.main import main
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs, FinishReason
from vllm.v1.engine.core_client import EngineCoreClient
from vllm.v1.outputs import LogprobsLists

MOST_LOGPROBS = 20


def choose(logits, asked, prompt, output, rng):
    seen = [*{*prompt, *output}]
    logits = logits.clone()
    logits[seen] *= asked.repetition_penalty ** -logits[seen].sign()
    logits[[*{*output}]] -= asked.presence_penalty
    if not asked.temperature:
        return int(logits.argmax())
    chances, order = (logits / asked.temperature).softmax(0).sort(descending=True)
    chances = chances[chances >= asked.min_p * chances[0]][: max(0, asked.top_k) or None]
    chances = chances[chances.cumsum(0) - chances < asked.top_p * chances.sum()]
    return int(order[torch.multinomial(chances, 1, generator=rng)])


class Core:
    engine_ranks_managed = (0,)

    def __init__(self, vllm_config, **_):
        self.model = AutoModelForCausalLM.from_pretrained(
            vllm_config.model_config.model, dtype=torch.float32
        )
        self.model.requires_grad_(False)
        self.resources = SimpleNamespace(engine_dead=False)
        self.running, self.has_work = {}, asyncio.Event()

    def write(self, request):
        asked, prompt, output, cache = request.sampling_params, request.prompt_token_ids, [], None
        rng = torch.Generator().manual_seed(asked.seed or 0)
        while True:
            step = self.model(torch.tensor([output[-1:] or prompt]), past_key_values=cache)
            logits, cache = step.logits[0, -1], step.past_key_values
            output.append(token := choose(logits, asked, prompt, output, rng))
            done = EngineCoreOutput(request_id=request.request_id, new_token_ids=[token])
            logprobs = logits.log_softmax(0)
            shown = [token, *logprobs.topk(MOST_LOGPROBS).indices.tolist()]
            rank = int((logprobs >= logprobs[token]).sum())
            if token in asked.all_stop_token_ids or len(output) == asked.max_tokens:
                stopped = token in asked.all_stop_token_ids
                done.finish_reason = FinishReason.STOP if stopped else FinishReason.LENGTH
                del self.running[request.request_id]
            yield done, shown, logprobs[shown].numpy(), rank

    async def add_request_async(self, request):
        self.running[request.request_id] = self.write(request)
        self.has_work.set()

    async def abort_requests_async(self, request_ids):
        for request_id in request_ids:
            self.running.pop(request_id, None)

    async def get_output_async(self):
        await asyncio.sleep(0)
        while not self.running:
            self.has_work.clear()
            await self.has_work.wait()
        outputs, *logprobs = zip(*map(next, list(self.running.values())), strict=True)
        packed = LogprobsLists(*map(np.array, logprobs), list(range(len(outputs) + 1)))
        return EngineCoreOutputs(outputs=list(outputs), packed_logprobs=packed)

    async def get_supported_tasks_async(self):
        return ("generate",)

    async def reset_mm_cache_async(self):
        pass

    def shutdown(self, *_, **__):
        pass


if __name__ == "__main__":
    EngineCoreClient.make_async_mp_client = Core
    CpuPlatform.check_and_update_config = lambda *_: None  # it would look for kernels
    main()

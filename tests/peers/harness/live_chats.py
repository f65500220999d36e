"""A model in this process that answers many prompts side by side, with llama.cpp's samplers."""

import ctypes

import numpy as np

from harness import run_libllama
from harness.live_model import Loaded

# llama-cli's defaults, in its order. The 0 is the fewest tokens to keep.
_USUAL_SAMPLERS = {"top_k": (40,), "top_p": (0.95, 0), "min_p": (0.05, 0), "temp": (0.8,)}
_PENALIZED_TOKENS = 64  # its --repeat-last-n


class Chats(Loaded):
    def has_ended(self, answer: list[int]) -> bool:
        return bool(self.llama.llama_vocab_is_eog(self.vocab, answer[-1]))

    def spell(self, answer: list[int]) -> str:
        text, piece = b"", ctypes.create_string_buffer(1024)
        for token in answer:
            size = self.llama.llama_token_to_piece(self.vocab, token, piece, 1024, 0, False)
            text += piece.raw[:size]
        return text.decode(errors="replace")

    def answer(
        self, prompts: list[list[int]], longest: int, seed: int | None, penalty: float
    ) -> list[list[int]]:
        """With the end token, where that comes. Without a seed, the likeliest tokens are taken."""
        self.llama.llama_memory_clear(self.memory, True)
        samplers = [self._sampler(seed, i, len(prompts), penalty) for i in range(len(prompts))]
        answers = []
        for i, prompt in enumerate(prompts):
            for token in prompt:  # a penalty counts these too
                self.llama.llama_sampler_accept(samplers[i], token)
            self._decode(prompt, [i] * len(prompt), list(range(len(prompt))))
            answers.append([self.llama.llama_sampler_sample(samplers[i], self.context, -1)])
        going = list(range(len(prompts)))  # the chat that each sequence has
        for step in range(longest - 1):
            for sequence in reversed(range(len(going))):
                if self.has_ended(answers[going[sequence]]):
                    self._drop(going, sequence)
            if not going:
                break
            positions = [len(prompts[i]) + step for i in going]
            self._decode([answers[i][-1] for i in going], list(range(len(going))), positions)
            for row, i in enumerate(going):
                answers[i].append(self.llama.llama_sampler_sample(samplers[i], self.context, row))
        for sampler in samplers:
            self.llama.llama_sampler_free(sampler)
        return answers

    def _drop(self, going: list[int], sequence: int) -> None:
        """The last one takes its place, since a gap would cost another pass over the weights."""
        last = going.pop()
        if sequence < len(going):
            going[sequence] = last
            self.llama.llama_memory_seq_cp(self.memory, len(going), sequence, -1, -1)

    def _sampler(self, seed: int | None, index: int, count: int, penalty: float) -> int:
        links = {"penalties": (self.vocab_size, _PENALIZED_TOKENS, penalty, 0, 0)} | (
            {"greedy": ()} if seed is None else _USUAL_SAMPLERS | {"dist": (seed * count + index,)}
        )
        chain: int = self.llama.llama_sampler_chain_init(True)
        for name, arguments in links.items():
            link = getattr(self.llama, f"llama_sampler_init_{name}")(*arguments)
            self.llama.llama_sampler_chain_add(chain, link)
        return chain

    def _decode(self, tokens: list[int], sequences: list[int], positions: list[int]) -> None:
        """Each sequence gets logits after its last token."""
        ids, numbers, places, ones = np.array(
            [tokens, sequences, positions, [1] * len(tokens)], np.int32
        )
        lists = numbers.ctypes.data + numbers.itemsize * np.arange(len(tokens))
        wanted = np.append(numbers[1:] != numbers[:-1], True)
        fields = {"token": ids, "pos": places, "n_seq_id": ones, "seq_id": lists, "logits": wanted}
        run_libllama.decode(self.llama, self.context, fields)

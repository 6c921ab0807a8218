"""Private random streams for torch, whose dropout and initializers read only the process's default generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


class RandomState:
    """The state of the generators of one training.

    Args:
        seed: The stream starts as it would after `torch.manual_seed(seed)`.
        device: With "cuda", the current GPU's generator is covered as well as the CPU's.
    """

    def __init__(self, seed: int, device: str = "cpu") -> None:
        self._generators = [torch.default_generator]
        if device == "cuda":
            index = torch.cuda.current_device()  # This initializes CUDA, which creates `default_generators`.
            self._generators.append(torch.cuda.default_generators[index])
        devices = [generator.device for generator in self._generators]
        self._states = [torch.Generator(name).manual_seed(seed).get_state() for name in devices]
        self._is_active = False

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Continue this stream in torch's default generators, and restore their previous state on exit.

        Nested calls on the same object have no effect. The default generators are shared by all threads, so two
        streams may be interleaved but must not be active concurrently.
        """
        if self._is_active:
            yield
            return
        self._swap_states()
        try:
            yield
        finally:
            self._swap_states()

    def _swap_states(self) -> None:
        previous_states = [generator.get_state() for generator in self._generators]
        for generator, state in zip(self._generators, self._states, strict=True):
            generator.set_state(state)
        self._states, self._is_active = previous_states, not self._is_active

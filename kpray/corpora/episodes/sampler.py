"""The N-way K~2K episode sampler of Few-NERD (Ding et al. 2021), modified to terminate on any corpus.

It samples N types, and then sentences that have no other type. A sentence is accepted if it adds a span to a type with
fewer than K spans and takes no type above 2K. The support set is complete when every type has K spans. The query set is
sampled in the same way from the remaining sentences.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from random import Random

from kpray.corpora.document import Document, Episode
from kpray.corpora.splitting import compute_fingerprint
from kpray.errors import InputError

_MAX_ATTEMPTS = 2000  # This is per episode. Each attempt samples new types.

type TypeCounts = tuple[tuple[str, int], ...]  # The sorted types of a sentence, each with its span count.
type SentenceGroups = dict[TypeCounts, list[Document]]


class _InsufficientSpansError(Exception):
    """No remaining sentence can bring a type to K spans. The arguments are that type and its span count."""


class EpisodeSampler:
    """Samples episodes from labelled sentences.

    Args:
        sentences: The sentences of one part of a type split.
        ways: N, the number of types in an episode.
        shots: K, the minimum number of spans of each type in the support set and in the query set.

    Attributes:
        types: The types that have enough spans to be sampled.
        warnings: One message for each excluded type.

    Raises:
        InputError: If fewer than `ways` types have enough spans.
    """

    def __init__(self, sentences: Iterable[Document], ways: int, shots: int) -> None:
        if min(ways, shots) < 1:
            raise InputError(f"ways and shots must be at least 1, got {ways} and {shots}")
        self._ways, self._shots = ways, shots
        self._groups = _group_by_type_counts(sentences)
        self.types = sorted({span_type for type_counts in self._groups for span_type, _ in type_counts})
        self.warnings: list[str] = []
        self._exclude_rare_types()
        self._groups_by_first_type: dict[str, list[tuple[frozenset[str], TypeCounts]]] = defaultdict(list)
        for type_counts in self._groups:
            self._groups_by_first_type[type_counts[0][0]].append((frozenset(dict(type_counts)), type_counts))

    def sample_episodes(self, count: int, seed: int) -> tuple[Episode, ...]:
        """Return `count` episodes. The result for a smaller `count` is a prefix of that for a larger one."""
        rng = Random(f"episodes {seed}")
        return tuple(self._sample_episode(rng) for _ in range(count))

    def _exclude_rare_types(self) -> None:
        """Exclude types repeatedly, since excluding one removes its sentences and can make another rare."""
        ways, shots = self._ways, self._shots
        while len(self.types) >= ways:
            self._groups = {key: group for key, group in self._groups.items() if self._is_usable(key)}
            span_counts: dict[str, list[int]] = {name: [] for name in self.types}  # There is one count per sentence.
            for type_counts, group in self._groups.items():
                for name, count in type_counts:
                    span_counts[name] += [count] * len(group)
            usable_counts = {name: sum(min(count, shots) for count in counts) for name, counts in span_counts.items()}
            rare_types = [name for name in self.types if usable_counts[name] < 2 * shots]
            if not rare_types:
                return
            self.types = [name for name in self.types if name not in rare_types]
            self.warnings += [
                f"the type '{name}' is left out: it has {sum(span_counts[name])} spans in {len(span_counts[name])} "
                f"usable sentences, and support and query need {shots} each in sentences of their own"
                for name in rare_types
            ]
        type_list = f" ({', '.join(self.types)})" if self.types else ""
        cause = f"{ways}-way episodes need {ways} types, and {len(self.types)} can be sampled{type_list}"
        constraint = f"a usable sentence has at most {ways} types, none left out, and {2 * shots} spans of each"
        raise InputError("; ".join([cause, *self.warnings, constraint]) if self.warnings else cause)

    def _is_usable(self, type_counts: TypeCounts) -> bool:
        is_within_limits = all(name in self.types and count <= 2 * self._shots for name, count in type_counts)
        return len(type_counts) <= self._ways and is_within_limits

    def _sample_episode(self, rng: Random) -> Episode:
        failures: Counter[tuple[str, int]] = Counter()
        for _ in range(_MAX_ATTEMPTS):
            types = tuple(sorted(rng.sample(self.types, self._ways)))
            allowed_types = frozenset(types)
            remaining = {
                type_counts: list(self._groups[type_counts])
                for span_type in types
                for group_types, type_counts in self._groups_by_first_type[span_type]
                if group_types <= allowed_types
            }
            try:
                return Episode(types, self._pop_set(types, remaining, rng), self._pop_set(types, remaining, rng))
            except _InsufficientSpansError as error:
                failures[error.args] += 1
        (span_type, span_count), _ = failures.most_common(1)[0]
        raise InputError(
            f"no {self._ways}-way {self._shots}-shot episode was found in {_MAX_ATTEMPTS} attempts; most often, the "
            f"type '{span_type}' got {span_count} of the {self._shots} spans it needs, and no other sentence of it fit"
        )

    def _pop_set(self, types: Iterable[str], remaining: SentenceGroups, rng: Random) -> tuple[Document, ...]:
        """Remove a support set or a query set from `remaining`, and return it.

        Each group is queued with an exponential waiting time whose rate is its size, which visits the sentences in
        uniformly random order. A group that is rejected once would always be rejected, so it is not queued again.
        """
        shots, selected, totals = self._shots, [], dict.fromkeys(types, 0)
        queue = [(rng.expovariate(len(group)), type_counts) for type_counts, group in remaining.items() if group]
        heapq.heapify(queue)
        while min(totals.values()) < shots:
            if not queue:
                raise _InsufficientSpansError(*min(totals.items(), key=lambda item: item[1]))
            time, type_counts = heapq.heappop(queue)
            is_needed = any(totals[span_type] < shots for span_type, _ in type_counts)
            if is_needed and all(totals[span_type] + count <= 2 * shots for span_type, count in type_counts):
                group = remaining[type_counts]
                selected.append(group.pop(rng.randrange(len(group))))
                for span_type, count in type_counts:
                    totals[span_type] += count
                if group:
                    heapq.heappush(queue, (time + rng.expovariate(len(group)), type_counts))
        rng.shuffle(selected)  # Otherwise, rare types would come last.
        return tuple(selected)


def _group_by_type_counts(sentences: Iterable[Document]) -> SentenceGroups:
    """Group the sentences that have spans. Among duplicates, only the first with the most spans is kept."""
    distinct: dict[bytes, Document] = {}
    for sentence in sorted(sentences, key=lambda sentence: -len(sentence.spans)):
        distinct.setdefault(compute_fingerprint(sentence.text), sentence)
    groups: SentenceGroups = defaultdict(list)
    for _, sentence in sorted(distinct.items()):
        if sentence.spans:
            groups[tuple(sorted(Counter(span.type for span in sentence.spans).items()))].append(sentence)
    return groups

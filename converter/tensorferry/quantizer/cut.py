"""The cheapest cut of a directed graph, by Dinic's algorithm."""

from __future__ import annotations

from collections.abc import Iterable

SOURCE, SINK = 0, 1


def source_side(nodes: int, edges: Iterable[tuple[int, int, float]]) -> set[int]:
    """The nodes that stay with SOURCE. An edge costs its weight if it leads from one of them to one that does not."""
    leaving: list[list[int]] = [[] for _ in range(nodes)]
    heads: list[int] = []
    room: list[float] = []
    for tail, head, weight in edges:  # each is followed by its reverse, so `edge ^ 1` finds the other
        leaving[tail].append(len(heads))
        leaving[head].append(len(heads) + 1)
        heads += head, tail
        room += weight, 0.0
    while True:
        depths, queue = {SOURCE: 0}, [SOURCE]
        for node in queue:
            for edge in leaving[node]:
                if room[edge] > 0 and heads[edge] not in depths:
                    depths[heads[edge]] = depths[node] + 1
                    queue.append(heads[edge])
        if SINK not in depths:
            return set(depths)
        onward = {
            node: [edge for edge in leaving[node] if depths.get(heads[edge]) == depths[node] + 1] for node in queue
        }
        _fill(onward, heads, room)


def _fill(onward: dict[int, list[int]], heads: list[int], room: list[float]) -> None:
    """Send flow along these edges until every path to SINK has one that is full."""
    path: list[int] = []
    while True:
        node = heads[path[-1]] if path else SOURCE
        if node == SINK:
            flow = min(room[edge] for edge in path)
            for edge in path:
                room[edge] -= flow
                room[edge ^ 1] += flow
            path = []
        elif not onward[node]:
            if not path:
                return
            onward[heads[path.pop() ^ 1]].pop()
        elif room[onward[node][-1]] > 0:
            path.append(onward[node][-1])
        else:
            onward[node].pop()

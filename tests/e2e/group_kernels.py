"""Correct kernels whose barriers and copies lie in nested uniform branches and loops, and their results.

Each statement has a text and a meaning. The meaning works on a whole group, with a lane for each work-item.
"""

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

GROUP, GROUPS = 8, 4
ITEM = np.arange(GROUP, dtype=np.uint32)
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


@dataclass
class Group:
    number: int
    x: np.ndarray
    total: int = 0  # its first work-item's own result
    rounds: dict = field(default_factory=dict)


@dataclass
class Statement:
    text: str
    run: Callable[[Group], object]


class Returned(Exception):
    pass


def sequence(statements):
    return Statement("\n".join(one.text for one in statements), lambda g: [one.run(g) for one in statements])


def update(text, meaning):
    return Statement(text, lambda g: setattr(g, "x", meaning(g).astype(np.uint32)))


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def uniform_number(self, counters):
        """`b` holds zeros and `n` is 64, which no compiler knows."""
        shift = self.rng.randrange(4)
        choices = [
            ("group", lambda g: g.number),
            ("b[group] + group", lambda g: g.number),
            ("n", lambda g: 64),
        ]
        choices += [(f"{name} + group", lambda g, name=name: g.rounds[name] + g.number) for name in counters]
        text, value = self.rng.choice(choices)
        return f"({text} + {shift}) % 3", lambda g: (value(g) + shift) % 3

    def by_some(self, _):
        bound = self.rng.choice([1, 1, 3, 4])
        return update(
            f"if (item < {bound}) x += b[32 + item] + 5;", lambda g: np.where(bound > ITEM, g.x + 5, g.x)
        )

    def by_the_first(self, _):
        def run(g):
            g.total = (g.total + int(g.x[0])) % 2**32

        return Statement("if (item == 0) a[32 + group] += x;", run)

    def uneven_loop(self, _):
        return update(
            "for (int k = b[item]; k < item; k += 3) x += b[k] + 7;", lambda g: g.x + 7 * ((ITEM + 2) // 3)
        )

    def exchange(self, _):
        shift = self.rng.randrange(1, GROUP)
        return update(
            f"l[item] = x; {BARRIER} x = 3 * x + l[(item + {shift}) % 8]; {BARRIER}",
            lambda g: 3 * g.x + np.roll(g.x, -shift),
        )

    def reduction(self, _):
        def run(g):
            g.total = (g.total + int(g.x.sum())) % 2**32

        # The others do not read the sum, so no barrier need follow.
        text = f"""l[item] = x; {BARRIER}
for (int active = get_local_size(0) / 2; active > 0; active /= 2) {{
if (item < active) l[item] += l[item + active];
{BARRIER}
}}
if (item == 0) a[32 + group] += l[0];"""
        return Statement(text, run)

    def copy(self, _):
        target, source = "(local int*)tile", "a + 40 + 4 * group"
        copies = self.rng.choice(
            [
                f"event_t e = async_work_group_copy({target}, {source}, 4, 0); wait_group_events(1, &e);",
                f"event_t e[2]; e[0] = async_work_group_copy({target}, {source}, 1, 0);\n"
                f"e[1] = async_work_group_copy({target} + 1, {source} + 1, 3, 0); wait_group_events(2, e);",
                "event_t e = 0; for (int k = 0; k < 2; ++k)\n"
                f"e = async_work_group_copy({target} + 2 * k, {source} + 2 * k, 2, e);\n"
                "wait_group_events(1, &e);",
            ]
        )
        text = f"""if (item < 4) a[40 + 4 * group + item] = x; barrier(CLK_GLOBAL_MEM_FENCE);
{{ {copies} }}
x += tile[3 - item % 4]; barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"""
        return update(text, lambda g: g.x + g.x[3 - ITEM % 4])

    def early_return(self, counters):
        text, value = self.uniform_number(counters)

        def run(g):
            if value(g) == 2:
                raise Returned

        return Statement(f"if ({text} == 2) {{ a[get_global_id(0)] = x; return; }}", run)

    def branch(self, counters, depth):
        text, value = self.uniform_number(counters)
        taken, other = self.block(counters, depth), self.block(counters, depth, self.rng.choice([0, 0, 1]))
        return Statement(
            f"if ({text} != 0) {{\n{taken.text}\n}} else {{\n{other.text}\n}}",
            lambda g: (taken if value(g) else other).run(g),
        )

    def agreed_branch(self, counters, depth):
        """It is uniform only because all read what one has written."""
        taken = self.block(counters, depth)
        vote = f"{BARRIER} if (item == 0) vote = x; {BARRIER} agreed = vote % 4; {BARRIER}"
        return Statement(
            f"{vote}\nif (agreed != 0) {{\n{taken.text}\n}}", lambda g: g.x[0] % 4 and taken.run(g)
        )

    def loop(self, counters, depth):
        text, value = self.uniform_number(counters)
        name = f"round{depth}"
        body = self.block([*counters, name], depth)

        def run(g):
            for number in range(value(g) + 1):
                g.rounds[name] = number
                body.run(g)

        return Statement(f"for (int {name} = 0; {name} <= {text}; ++{name}) {{\n{body.text}\n}}", run)

    def statement(self, counters, depth):
        if depth < 2 and self.rng.random() < 0.6 - 0.25 * depth:
            (nest,) = self.rng.choices([self.branch, self.loop, self.agreed_branch], [5, 3, 1])
            return nest(counters, depth + 1)
        plain = [self.by_some, self.by_the_first, self.uneven_loop, self.exchange, self.reduction, self.copy]
        (leaf,) = self.rng.choices([*plain, self.early_return], [2, 2, 1, 3, 2, 1.5, 0.5])
        return leaf(counters)

    def block(self, counters, depth, count=None):
        count = self.rng.choice([1, 2, 2]) if count is None else count
        return sequence([self.statement(counters, depth) for _ in range(count)])


def group_kernel(seed):
    """Its name and source, and the first 36 words that it leaves in `a`."""
    generator = Generator(seed)
    body = sequence([generator.branch([], 1), generator.block([], 0, generator.rng.choice([0, 1]))])
    groups = [Group(number, ITEM + GROUP * number + 1) for number in range(GROUPS)]
    for group in groups:
        with contextlib.suppress(Returned):
            body.run(group)
    source = f"""kernel void groups_{seed}(global int* a, global int* b, local uint* l, int n) {{
local uint tile[4], vote;
const int item = get_local_id(0), group = get_group_id(0);
uint x = get_global_id(0) + 1, agreed;
{body.text}
a[get_global_id(0)] = x;
}}
"""
    return f"groups_{seed}", source, [int(x) for g in groups for x in g.x] + [g.total for g in groups]

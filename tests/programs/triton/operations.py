"""Compares each of Triton's operations with torch's, on random inputs: operations.py [SEEDS [NAME...]]."""

import math
import random
import sys
import warnings

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

warnings.simplefilter("ignore")
REALS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
WIDE = REALS[2:]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
N = 64


def drawn(dtype, *shape, low=-4.0, high=4.0):
    shape = shape or (N,)
    if dtype == torch.bool:
        return torch.rand(shape, device="cuda") < 0.5
    if dtype.is_floating_point:
        return (torch.rand(shape, device="cuda", dtype=torch.float64) * (high - low) + low).to(dtype)
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, device="cuda", dtype=dtype)


def same(got, want, steps=0, what=""):
    """Within so many steps of the type's rounding, at the size of the largest number."""
    got, want = got.cpu(), want.to(got.dtype).cpu()
    if got.dtype in FLOAT8:
        got, want = got.float(), want.float()
    error = steps * torch.finfo(got.dtype).eps if steps and got.dtype.is_floating_point else 0
    size = float(want.double().nan_to_num(0, 0, 0).abs().max()) if error else 0
    torch.testing.assert_close(
        got, want, rtol=0, atol=error * size, equal_nan=True, msg=lambda text: f"{what}: {text}"
    )


def written(formulas):
    """A kernel that stores each formula of x, y and z in a row of its own."""
    rows = "".join(f"    tl.store(out + {row * N} + lanes, {text})\n" for row, text in enumerate(formulas))
    name = f"formulas_{len(written.made)}"
    text = f"""import triton
import triton.language as tl
from triton.language.extra import libdevice
@triton.jit
def kernel(xs, ys, zs, out):
    lanes = tl.arange(0, {N})
    x, y, z = tl.load(xs + lanes), tl.load(ys + lanes), tl.load(zs + lanes)
{rows}"""
    if text not in written.made:
        with open(f"{name}.py", "w") as file:
            file.write(text)
        scope = {"__name__": name}
        exec(compile(text, f"{name}.py", "exec"), scope)
        written.made[text] = scope["kernel"]
    return written.made[text]


written.made = {}


def check_formulas(table, x, y, z, steps=0, dtype=None):
    out = torch.empty(len(table), N, device="cuda", dtype=dtype or x.dtype)
    written(table)[(1,)](x, y, z, out)
    for row, (text, want) in zip(out, table.items(), strict=True):
        same(row, want, steps, f"{text} of {x.dtype}")


def integers():
    for dtype in INTEGERS:
        x, y = drawn(dtype), drawn(dtype)
        y = (
            torch.where(y == 0, 3, y >> random.randrange(5))
            .masked_fill(y >> 4 == 0, 5)
            .masked_fill(y >> 4 == -1, 7)
        )
        z = torch.randint(0, 8 * x.element_size() - 1, (N,), device="cuda", dtype=dtype)
        table = {
            f"x {sign} y": eval(f"x {sign} y")
            for sign in ["+", "-", "*", "&", "|", "^", "<", "<=", ">", ">=", "==", "!="]
        }
        table |= {
            "x // y": x.div(y, rounding_mode="trunc"),
            "x % y": x.fmod(y),
            "x << z": x << z,
            "x >> z": x >> z,
        }
        table |= {
            "-x": -x,
            "~x": ~x,
            "tl.abs(x)": x.abs(),
            "tl.minimum(x, y)": x.minimum(y),
            "tl.maximum(x, y)": x.maximum(y),
        }
        table |= {"tl.where(x < y, x, z)": torch.where(x < y, x, z), "(x < y) ^ (x < z)": (x < y) ^ (x < z)}
        check_formulas(table, x, y, z)


def bit_tricks():
    x, y, z = (drawn(torch.int32) for _ in range(3))
    wide_x, wide_y = x.long() & 0xFFFFFFFF, y.long() & 0xFFFFFFFF

    def each(function):
        return torch.tensor([function(a, b) for a, b in zip(wide_x.tolist(), wide_y.tolist(), strict=True)])

    table = {
        "tl.umulhi(x.to(tl.uint32), y.to(tl.uint32))": each(lambda a, b: a * b >> 32),
        "x.to(tl.uint32) // (y.to(tl.uint32) >> 9 | 1)": wide_x // (wide_y >> 9 | 1),
        "x.to(tl.uint32) < y.to(tl.uint32)": wide_x < wide_y,
        "libdevice.mulhi(x, y)": x.long() * y.long() >> 32,
        "libdevice.popc(x)": each(lambda a, _: a.bit_count()),
        "libdevice.clz(x)": each(lambda a, _: 32 - a.bit_length()),
        "libdevice.ffs(x)": each(lambda a, _: (a & -a).bit_length()),
        "libdevice.brev(x)": each(lambda a, _: int(f"{a:032b}"[::-1], 2)),
        "libdevice.hadd(x, y)": (x.long() + y) >> 1,
        "libdevice.byte_perm(x, y, 0x4310)": each(
            lambda a, b: a & 0xFFFF | (a >> 24) << 16 | (b & 0xFF) << 24
        ),
        "libdevice.float_as_int(libdevice.int_as_float(x >> 2 & 0x3FFFFFFF))": x >> 2 & 0x3FFFFFFF,
    }
    check_formulas(table, x, y, z)


def reals():
    for dtype in REALS:
        x, y, z = drawn(dtype), drawn(dtype), drawn(dtype)
        x[:3] = torch.tensor([math.nan, math.inf, -math.inf])
        table = {
            f"x {sign} y": eval(f"x {sign} y") for sign in ["+", "-", "*", "<", "<=", ">", ">=", "==", "!="]
        }
        table |= {
            "-x": -x,
            "tl.abs(x)": x.abs(),
            "tl.minimum(x, y)": x.fmin(y),
            "tl.maximum(x, y)": x.fmax(y),
        }
        table |= {"tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)": x.maximum(y), "y % z": y.fmod(z)}
        table |= {
            "tl.minimum(x, y, propagate_nan=tl.PropagateNan.ALL)": x.minimum(y),
            "tl.clamp(y, -1, 2)": y.clamp(-1, 2),
        }
        check_formulas(table, x, y, z)
        check_formulas({"x / y": x / y, "tl.fma(x, y, z)": x.double() * y.double() + z.double()}, x, y, z, 2)


def mathematics():
    special = torch.special
    for dtype in WIDE:
        x, y, z = drawn(dtype), drawn(dtype, low=0.01), drawn(dtype, low=-0.999, high=0.999)
        a, b, c = x.double(), y.double(), z.double()
        table = {
            f"tl.{name}(x)": getattr(torch, name)(a)
            for name in ["exp", "exp2", "sin", "cos", "erf", "floor", "ceil", "sigmoid"]
        }
        table |= {f"tl.{name}(y)": getattr(torch, name)(b) for name in ["log", "log2", "sqrt", "rsqrt"]}
        for names, text, numbers in [
            ("tanh sinh cosh atan asinh expm1 erfc trunc exp exp2 sin cos floor", "x", a),
            ("log10 log1p lgamma sqrt rsqrt log", "y", b),
            ("asin acos atanh erfinv tan", "z", c),
        ]:
            table |= {f"libdevice.{name}({text})": getattr(torch, name)(numbers) for name in names.split()}
        table |= {
            f"libdevice.{name}(x, y)": getattr(torch, name)(a, b)
            for name in ["atan2", "hypot", "fmod", "copysign"]
        }
        table |= {
            "libdevice.pow(y, x)": b**a,
            "libdevice.pow(x, 3)": a**3,
            "libdevice.rint(x)": a.round(),
            "libdevice.llrint(x)": a.round(),
            "libdevice.cbrt(y)": b ** (1 / 3),
            "libdevice.exp10(z)": 10**c,
            "libdevice.acosh(y + 1)": (y + 1).double().acosh(),
            "libdevice.tgamma(y)": b.lgamma().exp(),
            "libdevice.sinpi(z)": (c * math.pi).sin(),
            "libdevice.cospi(z)": (c * math.pi).cos(),
            "libdevice.erfcx(y * 8)": special.erfcx(b * 8),
            "libdevice.erfcinv(y / 4)": -special.ndtri(b / 8) / math.sqrt(2),
            "libdevice.normcdf(x)": special.ndtr(a),
            "libdevice.normcdfinv(y / 4)": special.ndtri(b / 4),
            "libdevice.cyl_bessel_i0(x)": special.i0(a),
            "libdevice.cyl_bessel_i1(x)": special.i1(a),
            "libdevice.ldexp(x, 3)": a * 8,
            "libdevice.div_rn(x, y)": a / b,
            "libdevice.isnan(x) | libdevice.isinf(x) | libdevice.signbit(x)": a < 0,
        }
        check_formulas(table, x, y, z, 16)
    x, y, z = drawn(torch.float32, low=-110, high=95), drawn(torch.float32, low=0.1), drawn(torch.float32)
    out = torch.empty(4, N, device="cuda")
    written(["tl.exp(x)", "tl.exp2(x * 1.5)", "libdevice.div_rd(z, y)", "libdevice.div_ru(z, y)"])[(1,)](
        x, y, z, out
    )
    torch.testing.assert_close(out[:2], torch.stack([x.exp(), (x * 1.5).exp2()]), rtol=1e-5, atol=1e-37)
    exact = z.double() / y.double()
    assert ((out[2] <= exact) & (exact <= out[3]) & (out[3] <= out[2].nextafter(out[2] + 1))).all()
    table = {
        "libdevice.float2int_rd(z)": z.floor(),
        "libdevice.float2int_ru(z)": z.ceil(),
        "tl.div_rn(z, y)": z / y,
    }
    check_formulas(
        table | {"tl.sqrt_rn(y)": y.double().sqrt(), "libdevice.nextafter(z, y)": z.nextafter(y)}, x, y, z
    )


@triton.jit
def convert(source, target, BLOCK: tl.constexpr, ROUNDING: tl.constexpr = None, BITS: tl.constexpr = False):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    numbers = tl.load(source + lanes)
    tl.store(target + lanes, numbers.to(target.dtype.element_ty, fp_downcast_rounding=ROUNDING, bitcast=BITS))


def converted(x, dtype, **options):
    out = torch.empty(x.shape, device="cuda", dtype=dtype)
    convert[(x.numel() // N,)](x, out, N, **options)
    return out


def conversions():
    for source, target in random.sample(
        [(a, b) for a in REALS + INTEGERS for b in [*REALS, *INTEGERS, torch.bool]], 24
    ):
        x = drawn(source, low=0, high=120)
        same(converted(x, target), x, what=f"{source} to {target}")
    for narrow, bits in [
        (REALS[0], torch.int16),
        (REALS[1], torch.int16),
        (FLOAT8[0], torch.int8),
        (FLOAT8[1], torch.int8),
    ]:
        every = torch.arange(1 << (8 * bits.itemsize), device="cuda").to(bits)
        numbers = every.view(narrow).float()
        same(converted(every.view(narrow), torch.float32), numbers, what=f"from {narrow}")
        same(converted(every.view(narrow), bits, BITS=True), every, what=f"the bits of {narrow}")
        # Each number, the ties between neighbours, and what is just beside those.
        steps = numbers[numbers.isfinite()].unique()
        ties = steps[:-1] / 2 + steps[1:] / 2
        x = torch.cat([steps, ties, ties.nextafter(steps[1:]), ties.nextafter(steps[:-1])])
        x = torch.nn.functional.pad(x, (0, -len(x) % N))
        same(converted(x, narrow), x, what=f"to {narrow}")
        if narrow in REALS:
            cut = converted(x, narrow, ROUNDING="rtz").float()
            same(
                cut, steps[torch.searchsorted(steps, x.abs(), right=True) - 1] * x.sign(), what="towards zero"
            )
        huge = converted(torch.full((N,), 3.4e38, device="cuda"), narrow).float()
        assert (huge == (math.inf if narrow in REALS else torch.finfo(narrow).max)).all()


@triton.jit
def affine(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


@triton.jit
def branching_maximum(a, b):
    if a > b:
        return a
    return b


@triton.jit
def reduce_and_scan(
    source, sums, scans, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr
):
    SIZE: tl.constexpr = A * B * C
    x = tl.reshape(tl.load(source + tl.arange(0, SIZE)), (A, B, C))
    reduced = (
        tl.sum(x, AXIS),
        tl.max(x, AXIS),
        tl.min(x, AXIS),
        tl.argmax(x, AXIS),
        tl.argmin(x, AXIS),
        tl.reduce(x, AXIS, branching_maximum),
    )
    for row in tl.static_range(len(reduced)):
        tl.store(sums + row * SIZE + tl.arange(0, reduced[row].numel), tl.ravel(reduced[row]))
    sign = tl.where(x < 0, -1, 1).to(x.dtype)
    scanned = (
        tl.cumsum(x, AXIS),
        tl.cumsum(x, AXIS, reverse=True),
        tl.cumprod(sign, AXIS),
        tl.associative_scan((sign, x), AXIS, affine)[1],
        tl.associative_scan(x, AXIS, branching_maximum),
        tl.flip(x, AXIS),
        tl.sort(x),
        tl.sort(x, descending=True),
    )
    for row in tl.static_range(len(scanned)):
        tl.store(scans + row * SIZE + tl.arange(0, SIZE), tl.reshape(scanned[row], SIZE))


def reductions():
    for axis, dtype in enumerate(random.sample([torch.float32, torch.int32, torch.float64], 3)):
        shape = [random.choice([2, 4, 8]) for _ in range(3)]
        # Whole numbers, so that sums are exact and there are ties.
        x = torch.randint(-9, 9, shape, device="cuda").to(dtype)
        sums, scans = x.new_zeros(6, x.numel()), x.new_empty(8, *shape)
        reduce_and_scan[(1,)](x, sums, scans, *shape, axis)
        wanted = [
            x.sum(axis),
            x.amax(axis),
            x.amin(axis),
            x.cpu().argmax(axis),
            x.cpu().argmin(axis),
            x.amax(axis),
        ]
        for row, want in enumerate(wanted):
            same(sums[row, : want.numel()], want.flatten(), what=f"reduction {row}")
        signs = torch.where(x < 0, -1, 1).cumprod(axis)
        wanted = [
            x.cumsum(axis),
            x.flip(axis).cumsum(axis).flip(axis),
            signs,
            (x * signs).cumsum(axis) * signs,
        ]
        wanted += [x.cummax(axis).values, x.flip(axis), x.sort().values, x.sort(descending=True).values]
        for row, want in enumerate(wanted):
            same(scans[row], want, what=f"scan {row}")


@triton.jit
def halve_or_triple(a):
    if a % 2 == 0:
        return a // 2
    else:
        return 3 * a + 1


@triton.jit
def move_lanes(source, indices, out):
    lanes = tl.arange(0, 64)
    x, index = tl.load(source + lanes), tl.load(indices + lanes)
    even, odd = tl.split(tl.reshape(x, (32, 2)))
    square = tl.reshape(x, (8, 8))
    results = (
        tl.trans(square),
        tl.permute(tl.reshape(x, (2, 4, 8)), (2, 0, 1)),
        tl.join(odd, even),
        tl.interleave(odd, even),
        tl.broadcast_to(even[:, None], (32, 2)),
        tl.gather(square, tl.reshape(index, (8, 8)), 0),
        tl.gather(square, tl.reshape(index, (8, 8)), 1),
        tl.histogram(index, 64, mask=x > 0),
        tl.map_elementwise(halve_or_triple, index),
        tl.sort(tl.cat(odd, even, can_reorder=True)),
    )
    for row in tl.static_range(len(results)):
        tl.store(out + row * 64 + lanes, tl.reshape(results[row], 64))


def shapes():
    x, index = drawn(torch.int32), torch.randint(0, 8, (64,), device="cuda", dtype=torch.int32)
    out = x.new_empty(10, 64)
    move_lanes[(1,)](x, index, out)
    square, chosen, swapped = x.view(8, 8), index.view(8, 8).long(), x.view(32, 2).flip(1)
    wanted = [square.T, x.view(2, 4, 8).permute(2, 0, 1), swapped, swapped, x[::2].repeat_interleave(2)]
    wanted += [square.gather(0, chosen), square.gather(1, chosen), index[x > 0].bincount(minlength=64)]
    wanted += [torch.where(index % 2 == 0, index // 2, 3 * index + 1), x.sort().values]
    for row, want in enumerate(wanted):
        same(out[row], want.flatten(), what=f"movement {row}")


@triton.jit
def block_of(pointer, B: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    shape: tl.constexpr = (B, ROWS, COLUMNS) if B > 1 else (ROWS, COLUMNS)
    return pointer + tl.reshape(tl.arange(0, B * ROWS * COLUMNS), shape)


@triton.jit
def product(a, b, c, B: tl.constexpr, M: tl.constexpr, K: tl.constexpr, W: tl.constexpr):
    sums = block_of(c, B, M, W)
    left, right = tl.load(block_of(a, B, M, K)), tl.load(block_of(b, B, K, W))
    tl.store(sums, tl.dot(left, right, tl.load(sums), input_precision="ieee", out_dtype=c.dtype.element_ty))


@triton.jit
def scaled_product(a, a_scales, b, b_scales, c):
    left, right = tl.load(block_of(a, 1, 32, 32)), tl.load(block_of(b, 1, 64, 32))
    scales = tl.load(block_of(a_scales, 1, 32, 2)), tl.load(block_of(b_scales, 1, 32, 2))
    tl.store(block_of(c, 1, 32, 32), tl.dot_scaled(left, scales[0], "e2m1", right, scales[1], "e4m3"))


def products():
    for dtype in [*REALS, *FLOAT8, torch.int8]:
        sizes = batches, rows, depth, columns = [
            random.choice(one) for one in ([1, 2], [16, 32], [32, 64], [16, 32, 64])
        ]
        kept = {torch.int8: torch.int32, torch.float64: dtype}.get(dtype, torch.float32)
        a, b = drawn(dtype, batches, rows, depth), drawn(dtype, batches, depth, columns)
        c = drawn(torch.float32, batches, rows, columns).to(kept)
        want = c.double() + a.double() @ b.double()
        product[(1,)](a, b, c, *sizes)
        same(c, want, 4096 if dtype in FLOAT8 else 16, f"dot of {dtype}")
    a, b, c = drawn(torch.uint8, 32, 32), drawn(FLOAT8[0], 64, 32), drawn(torch.float32, 32, 32)
    scales = torch.randint(125, 130, (2, 32, 2), device="cuda", dtype=torch.uint8)
    scaled_product[(1,)](a, scales[0], b, scales[1], c)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cuda")
    left = torch.cat([sizes, -sizes])[torch.stack([a & 15, a >> 4], 2).long().flatten(1)]
    factors = (2.0 ** (scales - 127.0)).repeat_interleave(32, 2)
    same(c, (left * factors[0]) @ (b.float() * factors[1].T), 64, "dot_scaled")


@triton.jit
def update_atomically(source, indices, out, IS_WHOLE: tl.constexpr, HAS_EXTREMES: tl.constexpr):
    lanes = tl.program_id(0) * 16 + tl.arange(0, 16)
    x, places = tl.load(source + lanes), out + tl.load(indices + lanes)
    tl.atomic_add(places, x, mask=lanes != 5, sem="relaxed")
    if HAS_EXTREMES:
        tl.atomic_max(places + 8, x)
        tl.atomic_min(places + 16, x)
    if IS_WHOLE:
        tl.atomic_and(places + 24, x)
        tl.atomic_or(places + 32, x)
        tl.atomic_xor(places + 40, x)
        old = tl.atomic_xchg(source + lanes, x + 1)
        tl.atomic_cas(source + lanes, old + lanes % 2, old)


def atomics():
    for dtype in [torch.int32, torch.int64, *REALS]:
        x, start = (torch.randint(-9, 9, (size,), device="cuda").to(dtype) for size in (N, 48))
        index = torch.randint(0, 8, (N,), device="cuda")
        given, out = x.clone(), start.clone()
        update_atomically[(N // 16,)](given, index, out, not dtype.is_floating_point, dtype.itemsize > 2)
        want = start.tolist()
        formulas = [max, min, int.__and__, int.__or__, int.__xor__][
            : 5 if not dtype.is_floating_point else 2 * (dtype.itemsize > 2)
        ]
        for lane, (value, place) in enumerate(zip(x.tolist(), index.tolist(), strict=True)):
            want[place] += value * (lane != 5)
            for row, formula in enumerate(formulas, 1):
                want[8 * row + place] = formula(want[8 * row + place], value)
        same(out, torch.tensor(want), what=f"atomics of {dtype}")
        if not dtype.is_floating_point:
            same(given, x + 1 - torch.arange(N, device="cuda") % 2, what="exchanges")


@triton.jit
def through_block_pointers(source, target, rows, columns, stride, PADDING: tl.constexpr):
    read = tl.make_block_ptr(source, (rows, columns), (stride, 1), (-4, 0), (8, 16), (1, 0))
    write = tl.make_block_ptr(target, (32, 15), (1, 32), (0, 0), (8, 16), (0, 1))
    for _ in range(4):
        tl.store(write, tl.load(read, boundary_check=(0, 1), padding_option=PADDING), boundary_check=(1,))
        read, write = tl.advance(read, (8, 0)), tl.advance(write, (8, 0))


@triton.jit
def through_descriptors(given, target, total):
    made = tl.make_tensor_descriptor(target, [32, 12], [16, 1], [8, 16])
    sums = tl.make_tensor_descriptor(total, [8, 16], [16, 1], [8, 16])
    for row in range(0, given.shape[0] + 8, 8):
        block = given.load([row, 0])
        made.store([row, 0], block)
        sums.atomic_add([0, 0], tl.where(block == block, block, 0))


def windows():
    triton.set_allocator(lambda size, *_: torch.empty(size, device="cuda", dtype=torch.int8))
    for padding, fill in [("zero", 0.0), ("nan", math.nan)]:
        rows, columns = random.randrange(17, 25), random.randrange(5, 16)
        x = drawn(torch.float32, rows, 16)[:, :columns]
        if triton.__version__.startswith("3.6"):
            out = x.new_empty(15, 32)
            through_block_pointers[(1,)](x, out, rows, columns, 16, padding)
            same(
                out.T,
                torch.nn.functional.pad(x, (0, 15 - columns, 4, 28 - rows), value=fill),
                what="block pointers",
            )
        out, total = x.new_ones(32, 16), x.new_zeros(8, 16)
        through_descriptors[(1,)](TensorDescriptor.from_tensor(x, [8, 16], padding=padding), out, total)
        padded = torch.nn.functional.pad(x, (0, 16 - columns, 0, 32 - rows), value=fill)
        same(out, torch.cat([padded[:, :12], x.new_ones(32, 4)], 1), what="descriptors")
        same(total, padded.nan_to_num().view(4, 8, 16).sum(0), 4, "a descriptor's atomic_add")


@triton.jit(noinline=True)
def steps_to_one(number):
    steps = 0
    while number != 1:
        number = halve_or_triple(number)
        steps += 1
    return steps


@triton.jit
def wander(tables, out, last, pair):
    program = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(
        0
    )
    if program > last:
        return
    a, b = 0, 1
    for _ in range(program, 0, -2):
        a, b = b, a + b
    row = tl.load(tables + program % 2).to(tl.pointer_type(tl.int32))
    chosen = pair[0] if program % 3 == 0 else pair[1]
    tl.store(out + program, steps_to_one(program + 1) + 100 * a + tl.load(row + program) + tl.load(chosen))


def control():
    rows = [drawn(torch.int32) // 8 for _ in range(2)]
    out, last = rows[0].new_zeros(24), random.randrange(12, 24)
    wander[(2, 3, 4)](
        torch.tensor([row.data_ptr() for row in rows], device="cuda"), out, last, (rows[0][1:], rows[1])
    )
    for program in range(24):
        number, steps, a, b = program + 1, 0, 0, 1
        while number != 1:
            number, steps = 3 * number + 1 if number % 2 else number // 2, steps + 1
        for _ in range(program, 0, -2):
            a, b = b, a + b
        want = steps + 100 * a + rows[program % 2][program] + (rows[1][0] if program % 3 else rows[0][1])
        assert out[program] == (want if program <= last else 0), program


@triton.jit
def draw(out, seed):
    lanes = tl.arange(0, 4096)
    tl.store(out + lanes, tl.rand(seed, lanes))
    tl.store(out + 4096 + lanes, tl.randn(seed, lanes))


@triton.jit
def philox_of_zeros(out):
    zero = tl.zeros((1,), tl.uint32)
    tl.store(out + tl.arange(0, 1), tl.philox(0, zero, zero, zero, zero)[0])


def random_numbers():
    out, word = torch.empty(2, 4096, device="cuda"), torch.empty(1, device="cuda", dtype=torch.int64)
    draw[(1,)](out, random.randrange(1 << 30))
    assert (
        out[0].min() >= 0
        and out[0].max() < 1
        and abs(out[0].mean() - 0.5) < 0.03
        and abs(out[1].std() - 1) < 0.06
    )
    philox_of_zeros[(1,)](word)
    # The first known answer of Philox4x32-10, as its authors publish it.
    assert word.item() == 0x6627E8D5


FAMILIES = [integers, bit_tricks, reals, mathematics, conversions, reductions, shapes, products, atomics]
FAMILIES += [windows, control, random_numbers]
for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 1):
    for family in FAMILIES:
        if family.__name__ in sys.argv[2:] or len(sys.argv) < 3:
            torch.manual_seed(seed)
            random.seed(seed)
            family()
            print(family.__name__, flush=True)

"""Expressions for test_onnx_math.py, between semicolons. Each runs for every dtype that it takes.

With `n` the dynamic size, they read:

    x, y     (n, 6), with equal items, zeros, and for reals all sorts of extreme ones
    a, b     (n, 6), of moderate size
    d        (n, 6), with no zero
    t        (n, 4, 6)
    v        (6,)
    s        no axis
    f        (n, 6), always float32
    m        (n, 6), always bool
    i        (n, 6), always int64, from 0 to 3
    j        (3,), always int64, from 0 to 3, all different
"""

ARITHMETIC = """
x + y; x - y; x * y; x / y; x + 2; 2 - x; x * 2.5; x / 2; 3 / x; x + True; x * s; f * s; i + s
x + f; x * m; x + i; s + 1.5; torch.add(a, b, alpha=3); torch.sub(a, 2, alpha=-2); a * 1e-9 * 1e9
torch.rsub(a, b, alpha=2); aten.add.Scalar(a, 1, 2); torch.subtract(a, b); torch.multiply(a, b)
torch.divide(a, d); torch.true_divide(a, 2); x // d; a // 2; a // -3; f // x; a // 0.1; 7 // d
torch.div(x, d, rounding_mode="trunc"); torch.div(a, -2, rounding_mode="floor"); x % d; f % x
a % -3; 5 % d; a % 0.7; torch.remainder(5, d); torch.fmod(x, d); torch.fmod(a, 2); x ** 2; a ** 3
x.float() ** 0.5; a ** -0.5; x ** 0; x ** 1; x ** -1.0; 2 ** i; 1.5 ** a; a ** i; f ** a
d ** (i - 2); a ** torch.arange(6); (i + 9) ** 17; torch.float_power(a, 2); torch.square(a)
torch.ldexp(f, i); torch.maximum(x, y); torch.minimum(x, s); torch.max(x, f); torch.min(x, y)
torch.fmax(x, y); torch.fmin(x, y); x.clamp(-1, 2); x.clamp(min=1); x.clamp(max=0.5); x.clamp(2, 1)
x.clip(0, 1); x.clamp(y, d); x.clamp(max=y); x.clamp_min(0); x.clamp_max(y); x.clamp(nan, 1.0)
x.clamp(0, inf); torch.lerp(a, b, 0.3); torch.lerp(a, b, d); torch.lerp(a, b, 1)
torch.addcmul(a, b, d, value=2); torch.addcdiv(a, b, d, value=0.5); torch.copysign(x, d)
torch.copysign(f, d); torch.heaviside(x, d); -x; torch.negative(a); torch.positive(a); x.abs()
a.absolute(); x.sign(); x.sgn(); x.floor(); x.ceil(); x.round(); (a / 2).round()
a.round(decimals=1); (a * 9).round(decimals=-1); x.trunc(); a.fix(); x.frac(); x.reciprocal()
x.nan_to_num(); x.nan_to_num(1.0, 2.0, -3.0); torch.deg2rad(a); torch.rad2deg(a)
"""

FUNCTIONS = """
x.exp(); x.exp2(); x.expm1(); x.expm1() / x; x.log(); x.log2(); x.log10(); x.log1p(); x.log1p() / x
x.sqrt(); x.rsqrt(); x.sin(); x.cos(); a.tan(); x.asin(); x.acos(); x.atan(); x.sinh(); x.cosh()
x.tanh(); x.asinh(); x.acosh(); x.atanh(); a.arcsin(); a.arccos(); a.arctan(); a.arcsinh()
a.arccosh(); a.arctanh(); x.sigmoid(); x.erf(); x.erfc(); (f * 2).erfc().log(); x.logit()
(f * 15).sigmoid().log()
x.logit(0.1); a.sinc(); torch.atan2(x, y); torch.arctan2(a, d); torch.hypot(x, y); torch.xlogy(x, y)
torch.xlogy(2, a); special.xlog1py(x, y); special.entr(x); torch.logaddexp(x, y)
torch.logaddexp(x, x); torch.logaddexp2(x, y); special.expit(a); special.erf(a); special.erfc(a)
special.exp2(a); special.expm1(a); special.log1p(a); special.logit(a); special.ndtr(a)
special.round(a); special.sinc(a); special.xlogy(a, b); x.lgamma(); special.gammaln(a); d.digamma()
special.digamma(x.abs()); special.psi(i); x << i; x >> i; a << 2; a >> 1; x >> 70; x << (i - 2)
torch.bitwise_left_shift(1, i); torch.bitwise_right_shift(x, i); aten.tanh_backward(a, b)
aten.sigmoid_backward(a, b); aten.threshold_backward(a, x, 0); aten.silu_backward(a, b)
aten.gelu_backward(a, b); aten.gelu_backward(a, b, approximate="tanh")
aten.softplus_backward(a, b, 2, 3); aten.leaky_relu_backward(a, b, 0.1, False)
aten.elu_backward(a, 2, 3, 0.5, False, b); aten.elu_backward(a, 2, 3, 0.5, True, b)
aten._softmax_backward_data(a, b, 1, a.dtype); aten._log_softmax_backward_data(a, b, 0, a.dtype)
"""

LOGIC = """
x == y; x != y; x < y; x <= y; x > y; x >= y; x == 1; x != 0.5; x < 1.5; x >= s; f > s; x == i
x > -1; x < 300; x == 0.1; x.less(y); x.less_equal(y); x.greater(y); x.greater_equal(y)
x.not_equal(y); x.logical_not(); x.logical_and(y); x.logical_or(m); x.logical_xor(f); ~x; x & y
x | y; x ^ y; x & 3; x | m; x ^ True; torch.bitwise_and(x, y); torch.bitwise_or(5, x)
torch.bitwise_xor(x, i); x.isnan(); x.isinf(); x.isposinf(); x.isneginf(); x.isfinite(); d.signbit()
x.isclose(y); a.isclose(b, 0.5, 0); x.isclose(x, equal_nan=True); torch.isin(x, v)
torch.isin(x, y, invert=True); torch.isin(1, x); torch.isin(x, 1); torch.where(m, x, y)
torch.where(m, x, 0); torch.where(m, 1.5, x); torch.where(m, 1, 2); torch.where(m, s, f)
x.masked_fill(m, 1); x.masked_fill(m[0], -inf); x.masked_fill(m, s); v.masked_fill(m, 2.5)
"""

REDUCTIONS = """
a.sum(); t.sum(0); t.sum((0, -1), keepdim=True); t.sum([]); a.sum(1, dtype=torch.float64); s.sum(0)
a.sum(dtype=torch.int32); a.sum(1, dtype=torch.bool); a.mean(); t.mean((1, 2)); t.mean(0, True)
a.mean(dtype=torch.float32); s.mean(-1); a[:, :0].mean(1); a[m & (i > 1)].mean(); d[:1].prod()
x.prod(1, True); a.where(m, nan).nansum(1); a.where(m, nan).nanmean(1); x.amax(); x.amax(1)
t.amin((0, 2), True); x.max(); x.min(); x.max(1); x.min(0, True); s.max(0); x.aminmax(dim=1)
x.aminmax(); x.argmax(); x.argmin(1); t.argmax(0, True); t.argmin(keepdim=True); s.argmax(); x.any()
x.all(); x.any(1); x.all(0, True); t.any((0, 1)); t.all(()); x[:, :0].all(1); x[:, :0].any()
a.var(); a.var(0); t.var((0, 2), False); t.std(1, keepdim=True); a.std(False)
t.var(1, correction=2); t.std(1, correction=5); torch.var_mean(t, 0); torch.std_mean(t, (1, 2))
(f + 1000).var(1); a.norm(); t.norm(1, 1); t.norm(dim=(1, 2)); a.norm(inf, 0); a.norm(3, 1, True)
aten.norm(a, 2); aten.norm(t, None, [1]); linalg.vector_norm(a, 0); linalg.vector_norm(a, -inf, 1)
linalg.vector_norm(d, -1.5, 1); linalg.vector_norm(s); linalg.vector_norm(a, dtype=torch.float64)
linalg.norm(t); linalg.norm(a, 1); linalg.norm(a, 1, 1); linalg.norm(t, "fro", (1, 2))
linalg.norm(t, -inf, (2, 0), True); linalg.matrix_norm(t); linalg.matrix_norm(t, -1)
aten.frobenius_norm(t, [1, 2]); torch.dist(a, v, 3); t.renorm(2, 1, 3); x.logsumexp(1)
t.logsumexp((0, 1), True); special.logsumexp(a, 0); a.cumsum(0); t.cumsum(-1, dtype=torch.float64)
s.cumsum(0); a.cumprod(1); t.sign().cumprod(0); s.cumprod(0); x.cummax(1); x.cummin(0)
x.logcumsumexp(1); x.count_nonzero(); t.count_nonzero((0, 2)); x.count_nonzero(1); x.median()
x.median(1)[0]; t.median(0, True)[0]; x.kthvalue(2)[0]; a.diff(); a.diff(2, 0, b, d)
"""

PRODUCTS = """
a @ b.T; a.T @ b; a @ v; v @ v; v @ t.mT; t @ t.mT; t @ v; t @ a.T; a.mm(b.T); a.mv(v); v.dot(v)
torch.vdot(v, v); t.bmm(t.mT); linalg.matmul(a, v); torch.addmm(v, a.T, b); torch.addmv(s, a, v)
torch.addmm(v, a.T, b, beta=2, alpha=3); torch.addmm(x[0], a.T, b, beta=0); torch.outer(a[:, 0], v)
torch.baddbmm(s, t, t.mT, beta=2, alpha=3); torch.addbmm(v, t.mT, t); torch.addr(a, a[:, 0], v)
torch.ger(v, v); torch.inner(t, a); torch.inner(s, a); linalg.vecdot(a, v)
torch.einsum("bij,bkj->bik", t, t); torch.einsum("...j, ...j", t, v); torch.einsum("ii", a.T @ a)
torch.einsum("b...,b...->b...", t[:, :1], a); torch.einsum("...j->j", t); torch.einsum("ba", a)
torch.einsum("aB,B,aC->C", a, v, b); torch.einsum("ij,ij->i", a[:, :1], b)
torch.einsum(",i->i", s, v); torch.einsum("...j,...j->...", t[:, :, None], a)
torch.tensordot(t, a, ([0, 2], [0, 1])); torch.tensordot(a, v, 0)
torch.tensordot(t, t, ([-2], [1])); torch.tensordot(a[:, :1], b, ([1], [1]))
torch.cross(a[:, :3], b[:, 3:], 1); linalg.cross(t[:, 1:], t[:1, :3], dim=1)
torch.cross(t[0, 1:], t[0, :3]); torch.cdist(a, b); torch.cdist(t, a, 1); torch.cdist(a, t, inf)
torch.cdist(a, a, 3); aten._euclidean_dist(a, b); a.trace(); t[..., :4].det()
linalg.det(t[0, :2, :2]); t[..., :4].slogdet(); linalg.slogdet(t[:, :2, :2] * 0)
t[:, :2, :2].logdet(); (t @ t.mT).flip(1).inverse(); linalg.inv(a @ a.T + torch.eye(a.shape[0]))
linalg.solve(t @ t.mT, t); linalg.solve(t @ t.mT, a[:, :4])
linalg.solve(t[0] @ t[0].T, t.mT, left=False); linalg.solve(t @ t.mT, v[:4])
"""

INDEXING = """
x.sort(stable=True); x.sort(dim=0, descending=True, stable=True); x.argsort(dim=1, stable=True)
x.sort(0)[0]; s.sort(); x.msort(); x.topk(2)[0]; t.topk(1, 0, largest=False)[0]; f.topk(3); t[:, j]
t[:, -j - 1]; t[:, j, j]; t[:, j[:, None], j]; t[i[0] * 0, :, i[0]]; t[..., i]; v[i]; t[:, j.int()]
x[m]; x[m[:, 0]]; t[:, :, m[0]]; t.mT[m]; t.mT[m, j[:1]]; t[:, None][:, j * 0, :, j]
t.index_select(1, j); t.index_select(-1, j[0]); s.index_select(0, j[:1] * 0); x.gather(1, i)
t.gather(1, i[:, None, :2]); x.gather(1, i[:1]); s.gather(0, j[0] * 0); x.take(i); x.take(-j - 1)
t.take_along_dim(i[:, None], 1); x.take_along_dim(i); t.take_along_dim(j[None, None], 2)
x.index_put((m,), s); x.index_put((m,), y[m]); x.index_put((m[:, 0],), v)
a.index_put((m,), s, True); v.index_put((i,), a, True); v.index_put((-j - 1,), s)
t.mT.index_put((m,), v[:4]); aten.index_put(t, [None, j], v)
aten.index_put(t, [None, j, j], a[:, :3]); aten.index_put(t, [j[:1] * 0, None, j], v[:4])
aten.index_put(t, [None, None, m[0]], s); aten._unsafe_index(v, [j])
aten._unsafe_index_put(v, [j], s); aten._index_put_impl(v, [j], s); x.scatter(1, i[:, :1], y)
x.scatter(1, i, 1); a.scatter(1, i, b, reduce="add"); a.scatter(1, i, 2, reduce="multiply")
a.scatter_add(1, i[:1], b); s.scatter(0, j[0] * 0, 1)
a.scatter_reduce(1, i, b, "sum", include_self=False); a.scatter_reduce(1, i, b, "prod")
a.scatter_reduce(1, i, b, "mean"); a.scatter_reduce(1, i, b, "mean", include_self=False)
x.scatter_reduce(1, i, y, "amax"); x.scatter_reduce(1, i, y, "amin", include_self=False)
a.index_add(1, i[0], b, alpha=2); t.index_add(1, j, t[:, 1:]); t.index_copy(1, j, t[:, 1:])
t.index_fill(-1, -j, 2); a.index_fill(1, j[0], s); a.index_reduce(1, i[0], b, "amax")
x.masked_select(m); v.masked_select(m); x.masked_scatter(m, t); x.masked_scatter(m[0], y)
x.nonzero(); s.nonzero(); torch.where(x); x.nonzero(as_tuple=True); x.argwhere(); F.one_hot(i, 5)
F.one_hot(j); x.repeat_interleave(2); t.repeat_interleave(3, 1); x.repeat_interleave(i[:, 0], 0)
x.repeat_interleave(j[:1], 1); torch.repeat_interleave(j); torch.bucketize(x, v.sort()[0])
torch.bucketize(f, v.sort()[0], right=True, out_int32=True); torch.bucketize(1, v.sort()[0])
torch.searchsorted(a.sort()[0], x); torch.searchsorted(v, a, side="right", sorter=v.argsort())
a.unique(); a.unique(return_inverse=True, return_counts=True); aten._unique(a, True, True)
i[:, :2].unique(dim=0, return_inverse=True); i.flatten().bincount(); i[0].bincount(v, 2)
x.unique_consecutive(True, True); i[:, :1].unique_consecutive(return_counts=True, dim=0)
aten.select_backward(v, [4, 6], 0, -1); aten.slice_backward(v[:2], [6], 0, 1, 5, 2)
"""

# Numbers that are computed from sizes.
SIZES = """
a + n; a * (1 / n); n - a; a / n ** 0.5; a // n; a % n; a ** n; a < n; i * (n / 2); i & n
a.add(b, alpha=n); a.clamp(max=n); a.clamp(-n, n); a.masked_fill(m, n); torch.where(m, a, n)
a.topk(n, 0)[0]; a.repeat_interleave(n, 1); a.scatter(1, i, n)
torch.addmm(v, a.T, b, beta=n, alpha=n); aten.select_backward(v, [n, 6], 0, n - 1)
aten.slice_backward(a, [2 * n, 6], 0, 0, 2 * n, 2)
"""

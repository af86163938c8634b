//go:build !purego

#include "textflag.h"

// R0 walks dst, and R1 and R2 the operands. V0 and V1 hold the left values and
// then the result; V2 and V3 hold the right values.

// The Go assembler lacks these instructions, so they are given as ARMv8.0
// encodings with empty register fields.
#define FADD_4S 0x4e20d400
#define FADD_2D 0x4e60d400
#define FMUL_4S 0x6e20dc00
#define FMUL_2D 0x6e60dc00
#define FDIV_4S 0x6e20fc00
#define FDIV_2D 0x6e60fc00
#define FCMEQ_4S 0x4e20e400
#define ORN_16B 0x4ee01c00

// Unlike FMINNM and FMAXNM, these propagate NaN.
#define FMIN_4S 0x4ea0f400
#define FMIN_2D 0x4ee0f400
#define FMAX_4S 0x4e20f400
#define FMAX_2D 0x4e60f400

// These convert between 4H and 4S. UPPER picks the high half of an 8H.
#define FCVTL 0x0e217800 // from float16
#define SHLL 0x2e613800 // from bfloat16
#define FCVTN 0x0e216800 // to float16
#define UPPER 0x40000000

#define ENCODE(op, m, n, d) WORD $((op) | (m)<<16 | (n)<<5 | (d))
#define APPLY(op) ENCODE(op, 2, 0, 0); ENCODE(op, 3, 1, 1)

// EXPAND widens eight halves in register n into registers n and n+1.
#define EXPAND(op, n) ENCODE(op|UPPER, 0, n, n+1); ENCODE(op, 0, n, n)

// A PACK macro rounds V0 and V1 to eight halves in V0.
#define PACK_FLOAT16 ENCODE(FCVTN, 0, 0, 0); ENCODE(FCVTN|UPPER, 0, 1, 0)
#define PACK_BFLOAT16 ROUND_BFLOAT16(V0, 0); ROUND_BFLOAT16(V1, 1); VUZP2 V1.H8, V0.H8, V0.H8

// ROUND_BFLOAT16 adds just under half a unit, and one more if the kept part is
// odd. That could carry a NaN away, so its lane is set to all ones.
#define ROUND_BFLOAT16(v, n) \
	ENCODE(FCMEQ_4S, n, n, 5)   \
	VUSHR $16, v.S4, V4.S4      \
	VAND  V6.B16, V4.B16, V4.B16 \
	VADD  V7.S4, V4.S4, V4.S4   \
	VADD  V4.S4, v.S4, v.S4     \
	ENCODE(ORN_16B, 5, n, n)

#define BFLOAT16_CONSTANTS MOVD $1, R4; VDUP R4, V6.S4; MOVD $0x7fff, R4; VDUP R4, V7.S4

// Each GET and PUT moves exactly the number of bytes in its name.
#define GET32(p, lo, hi) FLDPQ.P 32(p), (lo, hi)
#define GET16(p, lo, hi) FMOVQ.P 16(p), lo
#define GET8(p, lo) FMOVD.P 8(p), lo
#define GET4(p, lo) FMOVS.P 4(p), lo
#define GET2(p, lo) MOVHU.P 2(p), R4; FMOVS R4, lo
#define SKIP_BLOCK(p, lo, hi)
#define SKIP_ONE(p, lo)
#define PUT32 FSTPQ.P (F0, F1), 32(R0)
#define PUT16 FMOVQ.P F0, 16(R0)
#define PUT8 FMOVD.P F0, 8(R0)
#define PUT4 FMOVS.P F0, 4(R0)
#define PUT2 FMOVS F0, R4; MOVH.P R4, 2(R0)

// LOOP fills dst in blocks and then by single values, so it touches nothing
// past a slice. block and size count bytes of dst. A single value takes the
// same steps as a block, in the lowest lane.
#define LOOP(block, size, leftBlock, leftOne, rightBlock, rightOne, steps, putBlock, putOne) \
	MOVD dst_base+0(FP), R0 \
	MOVD dst_len+8(FP), R3  \
	SUBS $block, R3         \
	BLT  tail               \
blocks:                     \
	leftBlock(R1, F0, F1)   \
	rightBlock(R2, F2, F3)  \
	steps                   \
	putBlock                \
	SUBS $block, R3         \
	BGE  blocks             \
tail:                       \
	ADDS $(block-size), R3  \
	BLT  done               \
singles:                    \
	leftOne(R1, F0)         \
	rightOne(R2, F2)        \
	steps                   \
	putOne                  \
	SUBS $size, R3          \
	BGE  singles            \
done:                       \
	RET

#define TWO_OPERANDS MOVD a_base+24(FP), R1; MOVD b_base+48(FP), R2
#define ONE_OPERAND MOVD src_base+24(FP), R1

// A DIVISOR macro makes ranks the right value of every lane.
#define DIVISOR32 MOVD ranks+48(FP), R4; SCVTFS R4, F2; VDUP V2.S[0], V2.S4; VMOV V2.B16, V3.B16
#define DIVISOR64 MOVD ranks+48(FP), R4; SCVTFD R4, F2; VDUP V2.D[0], V2.D2; VMOV V2.B16, V3.B16

#define BINARY32(op) TWO_OPERANDS; LOOP(32, 4, GET32, GET4, GET32, GET4, APPLY(op), PUT32, PUT4)
#define BINARY64(op) TWO_OPERANDS; LOOP(32, 8, GET32, GET8, GET32, GET8, APPLY(op), PUT32, PUT8)
#define WIDEN(from) ONE_OPERAND; LOOP(32, 4, GET16, GET2, SKIP_BLOCK, SKIP_ONE, EXPAND(from, 0), PUT32, PUT4)
#define ABSORB(from, op) TWO_OPERANDS; LOOP(32, 4, GET32, GET4, GET16, GET2, EXPAND(from, 2); APPLY(op), PUT32, PUT4)
#define PAIR(from, op, pack) TWO_OPERANDS; LOOP(16, 2, GET16, GET2, GET16, GET2, EXPAND(from, 0); EXPAND(from, 2); APPLY(op); pack, PUT16, PUT2)
#define NARROW(steps) ONE_OPERAND; LOOP(16, 2, GET32, GET4, SKIP_BLOCK, SKIP_ONE, steps, PUT16, PUT2)

TEXT ·sumFloat32NEON(SB), NOSPLIT, $0-72
	BINARY32(FADD_4S)

TEXT ·prodFloat32NEON(SB), NOSPLIT, $0-72
	BINARY32(FMUL_4S)

TEXT ·minFloat32NEON(SB), NOSPLIT, $0-72
	BINARY32(FMIN_4S)

TEXT ·maxFloat32NEON(SB), NOSPLIT, $0-72
	BINARY32(FMAX_4S)

TEXT ·divideFloat32NEON(SB), NOSPLIT, $0-56
	ONE_OPERAND
	DIVISOR32
	LOOP(32, 4, GET32, GET4, SKIP_BLOCK, SKIP_ONE, APPLY(FDIV_4S), PUT32, PUT4)

TEXT ·sumFloat64NEON(SB), NOSPLIT, $0-72
	BINARY64(FADD_2D)

TEXT ·prodFloat64NEON(SB), NOSPLIT, $0-72
	BINARY64(FMUL_2D)

TEXT ·minFloat64NEON(SB), NOSPLIT, $0-72
	BINARY64(FMIN_2D)

TEXT ·maxFloat64NEON(SB), NOSPLIT, $0-72
	BINARY64(FMAX_2D)

TEXT ·divideFloat64NEON(SB), NOSPLIT, $0-56
	ONE_OPERAND
	DIVISOR64
	LOOP(32, 8, GET32, GET8, SKIP_BLOCK, SKIP_ONE, APPLY(FDIV_2D), PUT32, PUT8)

TEXT ·widenFloat16NEON(SB), NOSPLIT, $0-48
	WIDEN(FCVTL)

TEXT ·absorbSumFloat16NEON(SB), NOSPLIT, $0-72
	ABSORB(FCVTL, FADD_4S)

TEXT ·absorbProdFloat16NEON(SB), NOSPLIT, $0-72
	ABSORB(FCVTL, FMUL_4S)

TEXT ·sumFloat16NEON(SB), NOSPLIT, $0-72
	PAIR(FCVTL, FADD_4S, PACK_FLOAT16)

TEXT ·prodFloat16NEON(SB), NOSPLIT, $0-72
	PAIR(FCVTL, FMUL_4S, PACK_FLOAT16)

TEXT ·roundFloat16NEON(SB), NOSPLIT, $0-56
	NARROW(PACK_FLOAT16)

TEXT ·divideFloat16NEON(SB), NOSPLIT, $0-56
	DIVISOR32
	NARROW(APPLY(FDIV_4S); PACK_FLOAT16)

TEXT ·widenBFloat16NEON(SB), NOSPLIT, $0-48
	WIDEN(SHLL)

TEXT ·absorbSumBFloat16NEON(SB), NOSPLIT, $0-72
	ABSORB(SHLL, FADD_4S)

TEXT ·absorbProdBFloat16NEON(SB), NOSPLIT, $0-72
	ABSORB(SHLL, FMUL_4S)

TEXT ·sumBFloat16NEON(SB), NOSPLIT, $0-72
	BFLOAT16_CONSTANTS
	PAIR(SHLL, FADD_4S, PACK_BFLOAT16)

TEXT ·prodBFloat16NEON(SB), NOSPLIT, $0-72
	BFLOAT16_CONSTANTS
	PAIR(SHLL, FMUL_4S, PACK_BFLOAT16)

TEXT ·roundBFloat16NEON(SB), NOSPLIT, $0-56
	BFLOAT16_CONSTANTS
	NARROW(PACK_BFLOAT16)

TEXT ·divideBFloat16NEON(SB), NOSPLIT, $0-56
	BFLOAT16_CONSTANTS
	DIVISOR32
	NARROW(APPLY(FDIV_4S); PACK_BFLOAT16)

#include "textflag.h"

TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVQ       line+0(FP), AX
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	RET

TEXT ·PrefetchToWrite(SB), NOSPLIT, $0-8
	MOVQ line+0(FP), AX

	// PREFETCHW (AX) and 64(AX), which the assembler lacks.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	BYTE $0x0f; BYTE $0x0d; BYTE $0x48; BYTE $0x40
	RET

TEXT ·Relax(SB), NOSPLIT, $0-0
	PAUSE
	RET

TEXT ·copyString(SB), NOSPLIT, $0-24
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX
	REP; MOVSB
	RET

#include "textflag.h"

TEXT ·prefetch(SB), NOSPLIT, $0-8
	MOVQ       line+0(FP), AX
	PREFETCHT0 (AX)
	RET

TEXT ·prefetchToWrite(SB), NOSPLIT, $0-8
	MOVQ line+0(FP), AX

	// PREFETCHW (AX), which the assembler lacks.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	RET

TEXT ·relax(SB), NOSPLIT, $0-0
	PAUSE
	RET

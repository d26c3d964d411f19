/* Why a frame fails, and where. */
#pragma once

#include "frame/blocks.h"

typedef struct {
    Status status;
    int mi_row, mi_col; /* in units */
} Fault;

static inline Fault fault_at(const CodedBlock *coded, Status status)
{
    return (Fault){status, coded->mi_row, coded->mi_col};
}

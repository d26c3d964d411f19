/* The contexts that follow from the states of the blocks above and to the left. */
#pragma once

#include "base/vp9.h"

/* A neighbour's state is as in Rates: unavailable, or its reference plus one. */
enum { UNAVAILABLE_STATE, INTRA_STATE = REF_INTRA + 1 };

static inline int is_inter_context(int above_state, int left_state)
{
    enum { ANY_INTER_STATE = INTRA_STATE + 1 };
    static const uint8_t contexts[3][3] = {
        [UNAVAILABLE_STATE] = {0, 2, 0}, [INTRA_STATE] = {2, 3, 1}, [ANY_INTER_STATE] = {0, 1, 0}};
    return contexts[imin(above_state, ANY_INTER_STATE)][imin(left_state, ANY_INTER_STATE)];
}

/* Stands for an intra or missing neighbour, and is also the context where neighbours disagree. */
enum { NO_FILTER = FILTERS };

static inline int filter_context(int above, int left)
{
    static const uint8_t contexts[NO_FILTER + 1][NO_FILTER + 1] = {
        {0, NO_FILTER, NO_FILTER, 0},
        {NO_FILTER, 1, NO_FILTER, 1},
        {NO_FILTER, NO_FILTER, 2, 2},
        {0, 1, 2, NO_FILTER},
    };
    return contexts[above][left];
}

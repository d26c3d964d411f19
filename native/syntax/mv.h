/* The symbols of a motion vector. */
#pragma once

#include "entropy/alphabet.h"

/* Returns NULL if the difference is too large to code. */
Symbol *vp9w_put_mv(Symbol *out, uint32_t mv, uint32_t nearest);

#include "syntax/mv.h"

enum { MAX_MV_DIFFERENCE = 16384 };

static inline Symbol *put_component(Symbol *out, int axis, int difference)
{
    const unsigned index = (unsigned)(SHORT_MV + difference / 2);
    return index <= 2 * SHORT_MV ? put_symbol(out, SYMBOL(mv[axis].whole[index]))
                                 : put_mv_component_parts(out, axis, difference);
}

Symbol *vp9w_put_mv(Symbol *out, uint32_t mv, uint32_t nearest)
{
    const int rows = mv_row(mv) - mv_row(nearest), columns = mv_column(mv) - mv_column(nearest);
    if (abs(rows) > MAX_MV_DIFFERENCE || abs(columns) > MAX_MV_DIFFERENCE)
        return NULL;
    out = put_symbol(out, SYMBOL(mv_joint[2 * !!rows + !!columns]));
    return put_component(put_component(out, 0, rows), 1, columns);
}

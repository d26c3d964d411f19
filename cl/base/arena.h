/* The one buffer that holds the pictures and the workspaces of a launch's jobs, whatever their
 * streams. Records give offsets into it, in bytes. */
#pragma once

typedef __global uchar *Arena;

#define IN_ARENA(type, arena, offset) ((__global type *)((arena) + (offset)))

/* Dimension 2 of a launch counts the jobs of its table. */
#define OWN_JOB(jobs) (&(jobs)[get_group_id(2)])

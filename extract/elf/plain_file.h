/* plain_file.h - opening a path that a target chose. */
#pragma once

/* For reading; -1 unless it is an ordinary file with something in it.  Merely opening a device or
 * a pipe, or reading one of the kernel's own files, can block or have effects.
 *
 * `root_fd` is AT_FDCWD, or the folder that the target has as "/". */
int plain_file_open(int root_fd, const char *path);

#include <stdio.h>
#include <svdpi.h>

int writes_so_far(void);

void note_write(void) {
  fprintf(stderr, "%s: write %d\n", svGetNameFromScope(svGetScope()), writes_so_far());
}

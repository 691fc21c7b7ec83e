#include <errno.h>
#include <stddef.h>

#include "shared/runtime/interrupt_char.h"

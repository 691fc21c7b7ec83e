    .section .start, "ax"

    .global start
start:
    la sp, stack_top
    call power_on

    // A reset comes here, with the devices still set up.
    .global restart
restart:
    la sp, stack_top
    tail main

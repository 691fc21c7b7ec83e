// Powers the chip on, and keeps its time in step with the host's.
//
// Usage: chip ROM FLASH PANEL CONSOLE_FD UART1_FD AIR_FD
//
// The chip computes as fast as the host can. While it sleeps, so does this process.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "chip.h"

#define LOOK_OUTSIDE_CYCLES CYCLES_PER_MS // how often a busy chip looks for input
#define LONGEST_SLEEP_CYCLES (100 * CYCLES_PER_MS)
#define SHORTEST_SLEEP_S 0.002 // shorter sleeps are saved up, since each costs the host a wake-up
#define MOST_CATCHING_UP_S 0.05
#define ANSWER_S 0.1

Panel *panel;
Line console_line, uart1_line, air_line;
ResetCause last_reset;
uint64_t now, deadline;

static Line *const lines[] = {&console_line, &uart1_line, &air_line};
static ResetCause wanted_reset = RESET_POWER_ON;
static double owed_sleep_s;
static double answer_due_s;

static double host_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void request_reset(ResetCause cause) {
    wanted_reset = cause;
    reschedule();
}

// Idle time passes at the host's pace for a moment, or the guest would give up on peers that are prompt.
void expect_answer(void) { answer_due_s = host_seconds() + ANSWER_S; }

size_t line_read(Line *line, void *buffer, size_t size) {
    if (!line->readable) return 0;
    ssize_t count = recv(line->fd, buffer, size, MSG_DONTWAIT);
    if (count > 0) return count;
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) exit(0); // the host has gone
    line->readable = false;
    return 0;
}

void line_write(Line *line, const void *data, size_t size) {
    if (send(line->fd, data, size, MSG_NOSIGNAL) < 0) exit(0);
}

// Wait that long at most for input on a line that had none, and return whether any came.
static bool wait_for_input(double seconds) {
    struct pollfd polled[COUNT(lines)];
    for (size_t i = 0; i < COUNT(lines); i++) {
        polled[i] = (struct pollfd){.fd = lines[i]->readable ? -1 : lines[i]->fd, .events = POLLIN};
    }
    struct timespec limit = {.tv_sec = seconds, .tv_nsec = fmod(seconds, 1) * 1e9};
    if (ppoll(polled, COUNT(lines), &limit, NULL) <= 0) return false;
    for (size_t i = 0; i < COUNT(lines); i++) lines[i]->readable |= polled[i].revents != 0;
    return true;
}

// Let the chip's time pass until `wake`, or until the host sends something.
static void sleep_until(uint64_t wake) {
    double start_s = host_seconds();
    double speed = start_s < answer_due_s ? fmin(1, panel->idle_speed) : panel->idle_speed;
    uint64_t cycles = earlier(wake - now, LONGEST_SLEEP_CYCLES);
    owed_sleep_s += cycles / (speed * CYCLES_PER_S);
    if (owed_sleep_s >= SHORTEST_SLEEP_S) {
        bool woken = wait_for_input(owed_sleep_s);
        owed_sleep_s = fmax(owed_sleep_s - (host_seconds() - start_s), -MOST_CATCHING_UP_S);
        if (woken && owed_sleep_s > 0) {
            cycles -= earlier(cycles, owed_sleep_s * speed * CYCLES_PER_S);
            owed_sleep_s = 0;
        }
    }
    now += cycles;
}

static void *map_file(const char *path, bool writable, size_t *size) {
    struct stat status;
    void *memory = MAP_FAILED;
    int fd = open(path, writable ? O_RDWR : O_RDONLY);
    if (fd >= 0 && fstat(fd, &status) == 0) {
        *size = status.st_size;
        memory = mmap(NULL, *size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    }
    if (memory == MAP_FAILED) {
        perror(path);
        exit(1);
    }
    return memory;
}

static void run_for_ever(void) {
    uint64_t next_look = 0;
    for (;;) {
        if (wanted_reset) {
            panel->resets += wanted_reset != RESET_POWER_ON;
            last_reset = wanted_reset;
            wanted_reset = RESET_NONE;
            memory_reset();
            cpu_reset();
        }
        if (now >= next_look) {
            wait_for_input(0);
            next_look = now + (cpu_asleep ? LONGEST_SLEEP_CYCLES : LOOK_OUTSIDE_CYCLES);
        }
        uint64_t next_event = peripherals_advance();
        if (cpu_asleep && !interrupt_pending()) {
            if (next_event > now) sleep_until(next_event);
        } else {
            next_look = earlier(next_look, now + LOOK_OUTSIDE_CYCLES);
            deadline = earlier(next_event, next_look);
            cpu_run();
        }
        panel->cycles = now;
    }
}

int main(int count, char **arguments) {
    if (count != 7) {
        fputs("usage: chip ROM FLASH PANEL CONSOLE_FD UART1_FD AIR_FD\n", stderr);
        return 2;
    }
    size_t rom_bytes, panel_bytes;
    uint8_t *rom = map_file(arguments[1], false, &rom_bytes);
    flash = map_file(arguments[2], true, &flash_bytes);
    panel = map_file(arguments[3], true, &panel_bytes);
    if (rom_bytes != ROM_BYTES || panel_bytes != sizeof(Panel) || flash_bytes % PAGE_BYTES ||
        flash_bytes > MAX_SECTORS * SECTOR_BYTES) {
        fputs("the ROM, the flash or the panel has the wrong size\n", stderr);
        return 1;
    }
    for (size_t i = 0; i < COUNT(lines); i++) lines[i]->fd = atoi(arguments[4 + i]);
    memory_init(rom);
    run_for_ever();
}

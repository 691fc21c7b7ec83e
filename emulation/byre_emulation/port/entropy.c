// Random bytes: SHA-256 of a counter and the key that the host draws at each power-on.
#include <string.h>

#include "lib/crypto-algorithms/sha256.h"

#include "board.h"

void entropy_fill(uint8_t *buffer, size_t length) {
    static uint64_t counter; // outlasts a reset
    for (size_t done = 0; done < length; done += SHA256_BLOCK_SIZE) {
        uint8_t digest[SHA256_BLOCK_SIZE];
        CRYAL_SHA256_CTX hash;
        counter++;
        sha256_init(&hash);
        sha256_update(&hash, SETTINGS->entropy_key, sizeof(SETTINGS->entropy_key));
        sha256_update(&hash, (const uint8_t *)&counter, sizeof(counter));
        sha256_final(&hash, digest);
        memcpy(buffer + done, digest, MIN(length - done, sizeof(digest)));
    }
}

uint32_t entropy_word(void) {
    uint32_t word;
    entropy_fill((uint8_t *)&word, sizeof(word));
    return word;
}

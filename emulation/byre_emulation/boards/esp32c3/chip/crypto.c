// The SHA, AES and RSA units, which mbedTLS and WPA2 use, and the DMA that feeds them.
// OpenSSL does the arithmetic. Only its older interface gives a hash's state between blocks.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/aes.h>
#include <openssl/bn.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "chip.h"

#define BYTES_AT(address) ((uint8_t *)&REG(address))

// DMA

#define GDMA 0x6003f000
#define GDMA_CHANNELS 3
#define GDMA_INT_RAW(channel) (GDMA + 0x10 * (channel))
#define GDMA_IN_DONE_AND_EOF (BIT(0) | BIT(1))
#define GDMA_IN_LINK(channel) (GDMA + 0x80 + 0xc0 * (channel))
#define GDMA_IN_SUC_EOF_DES_ADDR(channel) (GDMA + 0x88 + 0xc0 * (channel))
#define GDMA_IN_PERI_SEL(channel) (GDMA + 0xa0 + 0xc0 * (channel))
#define GDMA_OUT_LINK(channel) (GDMA + 0xe0 + 0xc0 * (channel))
#define GDMA_OUT_PERI_SEL(channel) (GDMA + 0x100 + 0xc0 * (channel))
#define DMA_ADDRESS_BASE 0x3fc00000
enum { DMA_AES = 6, DMA_SHA = 7 };

static uint8_t transfer[0x60000]; // no transfer is larger than the RAM

// Gather the chain of buffers that is meant for `unit` into `transfer`, and return its length.
static size_t dma_gather(uint32_t unit) {
    int channel = GDMA_CHANNELS - 1;
    while (channel && bits(REG(GDMA_OUT_PERI_SEL(channel)), 5, 0) != unit) channel--;
    size_t size = 0;
    for (Descriptor *link = dma_descriptor(REG(GDMA_OUT_LINK(channel))); link; link = dma_descriptor(link->next)) {
        void *buffer = dma_memory(link->buffer, link->length);
        if (!buffer || size + link->length > sizeof transfer) break;
        memcpy(transfer + size, buffer, link->length);
        size += link->length;
        if (link->last) break;
    }
    return size;
}

static void dma_scatter(uint32_t unit, size_t size) {
    int channel = GDMA_CHANNELS - 1;
    while (channel && bits(REG(GDMA_IN_PERI_SEL(channel)), 5, 0) != unit) channel--;
    uint32_t address = REG(GDMA_IN_LINK(channel));
    Descriptor *link;
    for (size_t done = 0; done < size && (link = dma_descriptor(address)); address = link->next) {
        link->length = earlier(link->size, size - done);
        void *buffer = dma_memory(link->buffer, link->length);
        if (!buffer) break;
        memcpy(buffer, transfer + done, link->length);
        done += link->length;
        link->last = done == size;
        link->owned_by_hardware = false;
        REG(GDMA_IN_SUC_EOF_DES_ADDR(channel)) = DMA_ADDRESS_BASE | bits(address, 19, 0);
    }
    REG(GDMA_INT_RAW(channel)) |= GDMA_IN_DONE_AND_EOF;
}

// SHA

#define SHA_UNIT 0x6003b000
#define SHA_MODE (SHA_UNIT + 0x00)
#define SHA_START (SHA_UNIT + 0x10)
#define SHA_CONTINUE (SHA_UNIT + 0x14)
#define SHA_DMA_START (SHA_UNIT + 0x1c)
#define SHA_DMA_CONTINUE (SHA_UNIT + 0x20)
#define SHA_H_MEM (SHA_UNIT + 0x40)
#define SHA_M_MEM (SHA_UNIT + 0x80)
enum { MODE_SHA1, MODE_SHA224, MODE_SHA256 };

// The unit keeps its state in the digest's byte order.
static void copy_swapped(uint32_t *to, const uint32_t *from, int words) {
    for (int i = 0; i < words; i++) to[i] = __builtin_bswap32(from[i]);
}

static void hash_block(const uint8_t *block, bool first) {
    uint32_t *state = &REG(SHA_H_MEM);
    if (REG(SHA_MODE) == MODE_SHA1) {
        SHA_CTX context;
        SHA1_Init(&context);
        if (!first) copy_swapped((uint32_t *)&context, state, 5);
        SHA1_Transform(&context, block);
        copy_swapped(state, (uint32_t *)&context, 5);
    } else {
        SHA256_CTX context;
        (REG(SHA_MODE) == MODE_SHA224 ? SHA224_Init : SHA256_Init)(&context);
        if (!first) copy_swapped(context.h, state, 8);
        SHA256_Transform(&context, block);
        copy_swapped(state, context.h, 8);
    }
}

static void sha_write(uint32_t address, uint32_t value) {
    if (address == SHA_START || address == SHA_CONTINUE) hash_block(BYTES_AT(SHA_M_MEM), address == SHA_START);
    if (address == SHA_DMA_START || address == SHA_DMA_CONTINUE) {
        size_t size = dma_gather(DMA_SHA);
        for (size_t at = 0; at + SHA_CBLOCK <= size; at += SHA_CBLOCK) {
            hash_block(transfer + at, address == SHA_DMA_START && at == 0);
        }
    }
}

const Peripheral sha_unit = {SHA_UNIT, .write = sha_write};

// AES

#define AES_UNIT 0x6003a000
#define AES_KEY_0 (AES_UNIT + 0x00)
#define AES_TEXT_IN (AES_UNIT + 0x20)
#define AES_TEXT_OUT (AES_UNIT + 0x30)
#define AES_MODE (AES_UNIT + 0x40)
#define AES_MODE_256 BIT(1)
#define AES_MODE_DECRYPT BIT(2)
#define AES_TRIGGER (AES_UNIT + 0x48)
#define AES_STATE (AES_UNIT + 0x4c)
#define AES_IV_MEM (AES_UNIT + 0x50)
#define AES_DMA_ENABLE (AES_UNIT + 0x90)
#define AES_BLOCK_MODE (AES_UNIT + 0x94)
#define AES_INT_CLEAR (AES_UNIT + 0xac)
#define AES_INT_ENA (AES_UNIT + 0xb0)
#define AES_DMA_EXIT (AES_UNIT + 0xb8)
enum { AES_IDLE = 0, AES_DONE = 2 };
enum { ECB = 0, CBC = 1, CTR = 3 };

static void cipher_block(const uint8_t *in, uint8_t *out, int chaining) {
    uint8_t *iv = BYTES_AT(AES_IV_MEM), stream[AES_BLOCK_SIZE];
    bool encrypt = chaining == CTR || !(REG(AES_MODE) & AES_MODE_DECRYPT);
    AES_KEY key;
    int key_bits = REG(AES_MODE) & AES_MODE_256 ? 256 : 128;
    (encrypt ? AES_set_encrypt_key : AES_set_decrypt_key)(BYTES_AT(AES_KEY_0), key_bits, &key);
    switch (chaining) {
    case ECB: AES_ecb_encrypt(in, out, &key, encrypt); break;
    case CBC: AES_cbc_encrypt(in, out, AES_BLOCK_SIZE, &key, iv, encrypt); break;
    case CTR:
        AES_encrypt(iv, stream, &key);
        for (int i = 0; i < AES_BLOCK_SIZE; i++) out[i] = in[i] ^ stream[i];
        for (int i = AES_BLOCK_SIZE - 1; i >= 0 && ++iv[i] == 0; i--) continue;
        break;
    default: fprintf(stderr, "AES block mode %d is not emulated\n", chaining); exit(1);
    }
}

static void aes_write(uint32_t address, uint32_t value) {
    if (address == AES_TRIGGER && REG(AES_DMA_ENABLE)) {
        size_t size = dma_gather(DMA_AES);
        for (size_t at = 0; at + AES_BLOCK_SIZE <= size; at += AES_BLOCK_SIZE) {
            cipher_block(transfer + at, transfer + at, REG(AES_BLOCK_MODE));
        }
        dma_scatter(DMA_AES, size);
        REG(AES_STATE) = AES_DONE;
        interrupt_set(SOURCE_AES, REG(AES_INT_ENA));
    } else if (address == AES_TRIGGER) {
        cipher_block(BYTES_AT(AES_TEXT_IN), BYTES_AT(AES_TEXT_OUT), ECB);
    }
    if (address == AES_INT_CLEAR) interrupt_set(SOURCE_AES, false);
    if (address == AES_DMA_EXIT) REG(AES_STATE) = AES_IDLE;
}

const Peripheral aes_unit = {AES_UNIT, .write = aes_write};

// RSA: arithmetic on large numbers, which elliptic curves use too

#define RSA_UNIT 0x6003c000
#define RSA_M_MEM (RSA_UNIT + 0x000)
#define RSA_Z_MEM (RSA_UNIT + 0x200)
#define RSA_Y_MEM (RSA_UNIT + 0x400)
#define RSA_X_MEM (RSA_UNIT + 0x600)
#define RSA_MODE (RSA_UNIT + 0x804) // the numbers' length in words, less one
#define RSA_CLEAN (RSA_UNIT + 0x808)
#define RSA_MODEXP_START (RSA_UNIT + 0x80c)
#define RSA_MODMULT_START (RSA_UNIT + 0x810)
#define RSA_MULT_START (RSA_UNIT + 0x814)
#define RSA_IDLE (RSA_UNIT + 0x818)
#define RSA_CLEAR_INTERRUPT (RSA_UNIT + 0x81c)
#define RSA_INTERRUPT_ENA (RSA_UNIT + 0x82c)

static void calculate(uint32_t operation) {
    int size = 4 * (bits(REG(RSA_MODE), 6, 0) + 1);
    BN_CTX *context = BN_CTX_new();
    BN_CTX_start(context);
    BIGNUM *x = BN_CTX_get(context), *y = BN_CTX_get(context), *m = BN_CTX_get(context), *z = BN_CTX_get(context);
    if (operation == RSA_MULT_START) { // the factors are half as long, and the second lies in Z's upper half
        BN_lebin2bn(BYTES_AT(RSA_X_MEM), size / 2, x);
        BN_lebin2bn(BYTES_AT(RSA_Z_MEM) + size / 2, size / 2, y);
        BN_mul(z, x, y, context);
    } else {
        BN_lebin2bn(BYTES_AT(RSA_X_MEM), size, x);
        BN_lebin2bn(BYTES_AT(RSA_Y_MEM), size, y);
        BN_lebin2bn(BYTES_AT(RSA_M_MEM), size, m);
        (operation == RSA_MODMULT_START ? BN_mod_mul : BN_mod_exp)(z, x, y, m, context);
    }
    BN_bn2lebinpad(z, BYTES_AT(RSA_Z_MEM), size);
    BN_CTX_end(context);
    BN_CTX_free(context);
}

static void rsa_write(uint32_t address, uint32_t value) {
    bool starts = address == RSA_MODEXP_START || address == RSA_MODMULT_START || address == RSA_MULT_START;
    if (starts) calculate(address);
    if (starts || address == RSA_CLEAR_INTERRUPT) {
        REG(RSA_IDLE) = starts;
        interrupt_set(SOURCE_RSA, starts && REG(RSA_INTERRUPT_ENA) & 1);
    }
}

static void rsa_reset(void) { REG(RSA_CLEAN) = 1; }

const Peripheral rsa_unit = {RSA_UNIT, .write = rsa_write, .reset = rsa_reset};

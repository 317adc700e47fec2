/* The name of the file behind a descriptor, read from the kernel's own tables as a call begins. So it is
 * right however the descriptor was come by, and whichever thread replaced it. */
#pragma once

#include "kernel.h"

enum { MAX_STRING = 4096, MAX_COMPONENT = 256, MAX_DEPTH = 32 };

/* How a `struct text` is to be read. `src/strings/message.rs` is the other half. */
enum form {
    FORM_STRING,
    FORM_PATH,     /* The names in a path, the last first, each with its NUL. */
    FORM_CUT_PATH, /* The same, short of the root. */
    FORM_NO_PATH,  /* A file's own name and then its file system's, as for a pipe. */
};

struct text {
    u64 inode;
    u32 form;
    u32 size;
    u8 bytes[MAX_STRING]; /* Only `size` are sent. */
};

struct qstr {
    const unsigned char *name;
} RELOCATED;

struct inode {
    unsigned long i_ino;
} RELOCATED;

struct file_system_type {
    const char *name;
} RELOCATED;

struct super_block {
    struct file_system_type *s_type;
} RELOCATED;

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    struct super_block *d_sb;
} RELOCATED;

struct vfsmount {
    struct dentry *mnt_root;
} RELOCATED;

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
} RELOCATED;

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
} RELOCATED;

struct file {
    struct path f_path;
} RELOCATED;

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
} RELOCATED;

struct files_struct {
    struct fdtable *fdt;
} RELOCATED;

struct task_struct___files {
    struct files_struct *files;
} RELOCATED;

static long (*const read_kernel_string)(void *to, u32 size, const void *from) = (void *)115;

/* The size is read back each time, so that the verifier finds every turn of a loop alike. */
INLINE bool append(struct text *text, const void *string)
{
    u64 at = ONCE(text->size);
    OPAQUE(at);
    if (at > MAX_STRING - MAX_COMPONENT)
        return false;
    long size = read_kernel_string(text->bytes + at, MAX_COMPONENT, string);
    if (size > 0)
        ONCE(text->size) = at + size;
    return size > 0;
}

INLINE struct file *file_at(struct task_struct *task, u32 descriptor)
{
    struct files_struct *files = KERNEL(((struct task_struct___files *)task)->files);
    struct fdtable *table = KERNEL(files->fdt);
    struct file **all = KERNEL(table->fd);
    return descriptor < KERNEL(table->max_fds) ? KERNEL(all[descriptor]) : NULL;
}

/* Returns whether the descriptor is open. */
INLINE bool name_descriptor(struct task_struct *task, u32 descriptor, struct text *text)
{
    struct file *file = file_at(task, descriptor);
    if (!file)
        return false;
    struct dentry *entry = KERNEL(file->f_path.dentry);
    struct mount *mount = (void *)KERNEL(file->f_path.mnt) - (u64)&((struct mount *)NULL)->mnt;
    text->size = 0;
    if (entry == KERNEL(entry->d_parent) && entry != KERNEL(mount->mnt.mnt_root)) {
        struct inode *inode = KERNEL(entry->d_inode);
        struct super_block *system = KERNEL(entry->d_sb);
        struct file_system_type *type = KERNEL(system->s_type);
        text->form = FORM_NO_PATH;
        text->inode = KERNEL(inode->i_ino);
        return append(text, KERNEL(entry->d_name.name)) && append(text, KERNEL(type->name));
    }
    text->form = FORM_CUT_PATH;
#pragma nounroll
    for (u32 depth = 0; depth < MAX_DEPTH; depth++) {
        struct dentry *parent = KERNEL(entry->d_parent);
        if (entry == KERNEL(mount->mnt.mnt_root)) {
            struct mount *outer = KERNEL(mount->mnt_parent);
            if (outer == mount) {
                text->form = FORM_PATH;
                break;
            }
            parent = KERNEL(mount->mnt_mountpoint);
            mount = outer;
        } else if (parent == entry || !append(text, KERNEL(entry->d_name.name))) {
            break;
        }
        entry = parent;
    }
    return true;
}

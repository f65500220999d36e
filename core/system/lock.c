/* Locks by address. They use POSIX threads on every system: on Windows those come with OpenMP. */
#include "core/system/system.h"

#include <pthread.h>

/* The mutex guards only the list, so a holder may take other locks. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unlocked = PTHREAD_COND_INITIALIZER;
static tk_lock *held;

/* The link to the object's lock, or the end of the list. */
static tk_lock **find_lock(const void *object)
{
    tk_lock **at = &held;
    while (*at && (*at)->object != object)
        at = &(*at)->next;
    return at;
}

void tk_lock_take(tk_lock *lock, const void *object)
{
    pthread_mutex_lock(&mutex);
    while (*find_lock(object))
        pthread_cond_wait(&unlocked, &mutex);
    *lock = (tk_lock){object, held};
    held = lock;
    pthread_mutex_unlock(&mutex);
}

void tk_unlock(tk_lock *lock)
{
    pthread_mutex_lock(&mutex);
    *find_lock(lock->object) = lock->next;
    pthread_cond_broadcast(&unlocked);
    pthread_mutex_unlock(&mutex);
}
